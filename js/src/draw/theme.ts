// Colours and type, and following the host between light and dark.
import { HEAT, THEMES } from "../schema";

export type Theme = typeof THEMES.light & { dark: boolean };

export interface Font {
  size: number;
  weight: "normal" | "bold";
  family: string;
}

const SANS = '"Helvetica Neue", Helvetica, Arial, "Liberation Sans", sans-serif';
const MONO = 'Menlo, Consolas, "DejaVu Sans Mono", monospace';

export const FONTS = {
  title: { size: 13, weight: "bold", family: SANS },
  plain: { size: 13, weight: "normal", family: SANS },
  detail: { size: 11, weight: "normal", family: SANS },
  small: { size: 10, weight: "normal", family: SANS },
  caption: { size: 11, weight: "bold", family: SANS },
  code: { size: 11, weight: "normal", family: MONO },
} satisfies Record<string, Font>;

const ruler = document.createElement("canvas").getContext("2d")!;

export function textWidth(text: string, { size, weight, family }: Font): number {
  ruler.font = `${weight} ${size}px ${family}`;
  return ruler.measureText(text).width;
}

/** The colour `share` of the way from `base` to `other`. */
export function mix(base: string, other: string, share: number): string {
  const channel = (at: number) => {
    const [a, b] = [base, other].map((colour) => parseInt(colour.slice(at, at + 2), 16));
    return Math.round(a + (b - a) * share)
      .toString(16)
      .padStart(2, "0");
  };
  return `#${channel(1)}${channel(3)}${channel(5)}`;
}

export function heatColour(share: number): string {
  const at = Math.max(0, Math.min(1, share)) * (HEAT.length - 1);
  const low = Math.min(Math.floor(at), HEAT.length - 2);
  return mix(HEAT[low], HEAT[low + 1], at - low);
}

const PREFERS_DARK = "(prefers-color-scheme: dark)";

/** What the host says that its theme is; failing that, the system's. */
export function hostTheme(): Theme {
  const [{ jpThemeLight, vscodeThemeKind }, root] = [document.body.dataset, document.documentElement];
  const declared = root.getAttribute("theme") ?? root.dataset.theme;
  let dark = declared === "dark" || (declared !== "light" && matchMedia(PREFERS_DARK).matches);
  if (vscodeThemeKind) dark = !vscodeThemeKind.includes("light");
  if (jpThemeLight) dark = jpThemeLight === "false";
  return { ...THEMES[dark ? "dark" : "light"], dark };
}

export function watchTheme(listener: () => void, signal: AbortSignal): void {
  const observer = new MutationObserver(listener);
  observer.observe(document.body, { attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"] });
  observer.observe(document.documentElement, { attributeFilter: ["theme", "data-theme"] });
  signal.addEventListener("abort", () => observer.disconnect());
  matchMedia(PREFERS_DARK).addEventListener("change", listener, { signal });
}
