// Spells counts and the values of cells. All other figures come spelled.

const UNKNOWN = "–";
const THOUSANDS = new Intl.NumberFormat("en-US");

const spellCount = (count) => THOUSANDS.format(count);
const plural = (count, noun) => `${spellCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The fewest digits that give the same float back. */
function spellFloat(value, single) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value > 0 ? "inf" : "-inf";
  if (Object.is(value, -0)) return "-0";
  for (let digits = 1; single && digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return String(value);
}

/** A value with as many digits as fit in `room` characters. */
function abbreviate(text, room) {
  const value = Number(text.replace("≈", ""));
  if (text.length <= room || !Number.isFinite(value)) return text;
  for (let digits = Math.min(room, 17); ; digits--) {
    const rounded = Number(value.toPrecision(digits)), plain = String(rounded);
    const short = plain.length <= room ? plain : rounded.toExponential().replace("+", "");
    if (short.length <= room || digits <= 1) return short;
  }
}
