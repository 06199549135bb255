// Colours and type, and following the host between light and dark.
import { obtain } from "../data/collections";
import { HEAT, THEMES } from "../schema";

export type ThemeName = keyof typeof THEMES;
export type Theme = (typeof THEMES)[ThemeName] & { dark: boolean };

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

export function cssFont({ size, weight, family }: Font): string {
  return `${weight} ${size}px ${family}`;
}

/** One for each font, since setting a font takes longer than measuring with it. */
const rulers = new Map<string, CanvasRenderingContext2D>();

export function textWidth(text: string, font: Font): number {
  const name = cssFont(font);
  const make = () => Object.assign(document.createElement("canvas").getContext("2d")!, { font: name });
  return obtain(rulers, name, make).measureText(text).width;
}

export function themeNamed(name: ThemeName): Theme {
  return { ...THEMES[name], dark: name === "dark" };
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
export function hostTheme(): ThemeName {
  const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
  if (jpThemeLight) return jpThemeLight === "false" ? "dark" : "light";
  if (vscodeThemeKind) return vscodeThemeKind.includes("light") ? "light" : "dark";
  const declared = document.documentElement.getAttribute("theme") ?? document.documentElement.dataset.theme;
  if (declared === "dark" || declared === "light") return declared;
  return matchMedia(PREFERS_DARK).matches ? "dark" : "light";
}

export function watchTheme(listener: () => void, signal: AbortSignal): void {
  const observer = new MutationObserver(listener);
  observer.observe(document.body, { attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"] });
  observer.observe(document.documentElement, { attributeFilter: ["theme", "data-theme"] });
  signal.addEventListener("abort", () => observer.disconnect());
  matchMedia(PREFERS_DARK).addEventListener("change", listener, { signal });
}
