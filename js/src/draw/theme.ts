// Colours and type, and following the host between light and dark.
import { rgb } from "d3-color";
import { interpolateRgb, piecewise } from "d3-interpolate";
import { DARK, HEAT, LIGHT } from "#palette";

export type Theme = typeof LIGHT;
export type Font = typeof FONTS.title;

const SANS = '"Helvetica Neue", Helvetica, Arial, "Liberation Sans", sans-serif';

export const FONTS = {
  title: { size: 13, weight: "bold", family: SANS },
  plain: { size: 13, weight: "normal", family: SANS },
  detail: { size: 11, weight: "normal", family: SANS },
  small: { size: 10, weight: "normal", family: SANS },
  caption: { size: 11, weight: "bold", family: SANS },
  code: { size: 11, weight: "normal", family: 'Menlo, Consolas, "DejaVu Sans Mono", monospace' },
};

const ruler = document.createElement("canvas").getContext("2d")!;

export function textWidth(text: string, { size, weight, family }: Font): number {
  ruler.font = `${weight} ${size}px ${family}`;
  return ruler.measureText(text).width;
}

/** The colour `share` of the way from `base` to `other`. */
export const mix = (base: string, other: string, share: number) =>
  rgb(interpolateRgb(base, other)(share)).formatHex();

export const heatColour = (share: number) => rgb(piecewise(interpolateRgb, HEAT)(share)).formatHex();

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** What the host says that its theme is; failing that, the system's. */
export function hostTheme(): Theme {
  const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
  const root = document.documentElement;
  const declared = root.getAttribute("theme") ?? root.dataset.theme;
  if (jpThemeLight) return jpThemeLight === "false" ? DARK : LIGHT;
  if (vscodeThemeKind) return vscodeThemeKind.includes("light") ? LIGHT : DARK;
  return declared === "dark" || (declared !== "light" && prefersDark.matches) ? DARK : LIGHT;
}

export function watchTheme(listener: () => void, signal: AbortSignal): void {
  const observer = new MutationObserver(listener);
  for (const element of [document.body, document.documentElement])
    observer.observe(element, { attributes: true });
  signal.addEventListener("abort", () => observer.disconnect());
  prefersDark.addEventListener("change", listener, { signal });
}
