// A theme's colours, as 0xRRGGBB. The shades are those of scene/changes.py.

const SHADES = 253, INVALID_SHADE = 254, EMPTY_SHADE = 255;

/** `share` is in 256ths. */
function mix(first, second, share) {
  const outer = (first & 0xff00ff) * (256 - share) + (second & 0xff00ff) * share;
  const middle = (first & 0x00ff00) * (256 - share) + (second & 0x00ff00) * share;
  return ((outer >>> 8) & 0xff00ff) | ((middle >>> 8) & 0x00ff00);
}

const css = (colour) => `#${(colour | 0x1000000).toString(16).slice(1)}`;
const isBright = (colour) => 3 * (colour >> 16) + 6 * ((colour >> 8) & 255) + (colour & 255) > 1350;

function paletteOf(theme) {
  const pack = (colour) =>
    Array.isArray(colour[0]) ? colour.map(pack) : (colour[0] << 16) | (colour[1] << 8) | colour[2];
  const palette = Object.fromEntries(Object.entries(theme).map(([role, colour]) => [role, pack(colour)]));
  const { low, high, heat } = palette;
  palette.shades = Int32Array.from({ length: 256 }, (_, shade) =>
    mix(low, high, Math.round((256 * shade) / (SHADES - 1))));
  palette.shades.set([mix(low, high, 64), palette.invalid, palette.empty], SHADES);
  palette.heats = Int32Array.from({ length: 256 }, (_, level) => {
    const position = Math.min(level / 255, 0.999) * (heat.length - 1), at = Math.floor(position);
    return mix(heat[at], heat[at + 1], Math.round(256 * (position - at)));
  });
  return palette;
}
