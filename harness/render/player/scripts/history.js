// Looks up the values that history.py listed, and follows the links between them.

const UNKNOWN_VALUE = 0x7ffdeaddead00001n;
const SOURCE = 1, USER = 2, CHOSEN = 4;

class History {
  constructor(data, spots) {
    Object.assign(this, data.entries, data, { sourceCount: data.entries.sources });
    this.floats = new Float64Array(this.value.buffer);
    this.newest = new Int32Array(spots).fill(NONE);
    this.older = new Int32Array(this.spot.length);
    const { spot, newest, older } = this;
    for (let entry = 0; entry < spot.length; entry++) {
      if (spot[entry] < 0) continue;
      older[entry] = newest[spot[entry]];
      newest[spot[entry]] = entry;
    }
  }

  /** A spot's entries, in the order that they are played. */
  entriesOf(spot) {
    const entries = [];
    for (let entry = this.newest[spot]; entry !== NONE; entry = this.older[entry]) entries.push(entry);
    return entries.reverse().sort((first, second) => this.step[first] - this.step[second]);
  }

  /** With `invalid`, the NaN or infinity among the values of points that share the spot. */
  entryAt(spot, step, invalid) {
    let found = NONE;
    for (let entry = this.newest[spot]; entry !== NONE; entry = this.older[entry]) {
      const when = this.step[entry];
      if (invalid && Number.isFinite(this.floats[entry])) continue;
      if (when <= step && (found === NONE || when > this.step[found])) found = entry;
    }
    return found;
  }

  spell(entry, [keptAs, bits]) {
    const raw = this.value[entry], real = this.floats[entry];
    if (entry === NONE || raw === UNKNOWN_VALUE) return UNKNOWN;
    if (this.exact && keptAs !== "float") return String(keptAs === "int" ? BigInt.asIntN(64, raw) : raw);
    const single = keptAs === "float" && bits > 0 && bits <= 32;
    if (this.exact || single) return spellFloat(real, single);
    const survived = keptAs !== "float" && Math.abs(real) < 2 ** 24;
    return `${survived ? "" : "≈"}${spellFloat(real, true)}`;
  }

  /** For each entry: whether the chosen ones came from it or went into it, through any stages. */
  lineageOf(chosen) {
    const { sources, sourceCount } = this, marks = new Uint8Array(sourceCount.length);
    for (const entry of chosen) marks[entry] = CHOSEN;
    if (this.no_sources) return marks;
    // Sources come before their users, so one pass each way reaches them all.
    for (let entry = marks.length - 1, end = sources.length; entry >= 0; entry--) {
      const start = end - sourceCount[entry];
      if (marks[entry]) for (let at = start; at < end; at++) marks[sources[at]] |= SOURCE;
      end = start;
    }
    for (let entry = 0, at = 0; entry < marks.length; entry++) {
      for (const end = at + sourceCount[entry]; at < end; at++) {
        if (marks[sources[at]] & (CHOSEN | USER)) marks[entry] |= USER;
      }
    }
    return marks;
  }
}
