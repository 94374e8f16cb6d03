// Spells numbers as wording.py does.

const UNKNOWN = "–";
const THOUSANDS = new Intl.NumberFormat("en-US");

const spellCount = (count) => THOUSANDS.format(count);
const plural = (count, noun) => `${spellCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function spellBytes(size) {
  if (size === null) return UNKNOWN;
  for (const [unit, name] of [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"]]) {
    if (size >= 10 * unit || (size >= unit && size % unit === 0)) {
      return `${Number((size / unit).toPrecision(4))} ${name}`;
    }
  }
  return `${spellCount(size)} B`;
}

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

/** A value short enough to stand inside its cell. */
function abbreviate(text) {
  const value = Number(text.replace("≈", "")), size = Math.abs(value);
  if (text.length <= 5 || Number.isNaN(value)) return text;
  if (size >= 0.005 && size < 1000) return size < 10 ? value.toFixed(2) : value.toPrecision(3);
  return size >= 1000 && size < 99999 ? value.toFixed(0) : value.toExponential(0).replace("+", "");
}
