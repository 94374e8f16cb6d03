// Arithmetic on colours as 0xRRGGBB. The colours themselves come from scene/look.py.

/** The last shades of a look are not values. */
const SHADES = 253, INVALID_SHADE = 254, EMPTY_SHADE = 255;

/** `share` is in 256ths. */
function mix(first, second, share) {
  const outer = (first & 0xff00ff) * (256 - share) + (second & 0xff00ff) * share;
  const middle = (first & 0x00ff00) * (256 - share) + (second & 0x00ff00) * share;
  return ((outer >>> 8) & 0xff00ff) | ((middle >>> 8) & 0x00ff00);
}

const css = (colour) => `#${(colour | 0x1000000).toString(16).slice(1)}`;

/** For text on a cell or a lit label, as in scene/theme.py. */
function inkOn(colour) {
  const brightness = 3 * (colour >> 16) + 6 * ((colour >> 8) & 255) + (colour & 255);
  return brightness > 1350 ? 0x10141a : 0xf0f4f8;
}
