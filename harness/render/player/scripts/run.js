// One schedule's data at the playhead, and the cell that is selected in it.

const WORKERS = 4;

class Run {
  constructor(data) {
    Object.assign(this, data);
    this.panels = data.panels.map((panel) => new Panel(panel));
    this.replay = new Replay(data);
    this.history = new History(data.history, data.spots.cells.length);
    this.panelNumbers = new Uint8Array(data.spots.cells.length);
    this.panels.forEach((panel, at) => this.panelNumbers.fill(at, panel.firstSpot, panel.endSpot));
    this.selection = null;
  }

  panelOf(spot) {
    return this.panels[this.panelNumbers[spot]];
  }

  get finished() {
    return this.step >= this.end;
  }

  /** `stride` is how many stores count as one while a glow fades. With 0 only this step glows. */
  seek(step, stride, { glows }) {
    this.step = step;
    this.replay.seek(step);
    const stops = this.steps.storeStops, passed = countUpTo(stops, step - 1);
    this.storeBefore = stops[passed - 1] ?? 0;
    // For each brightness, the first change that has it. A store's loads light with it.
    this.glowsFrom = Array.from(glows, (_, age) => {
      const before = stops[passed - Math.max((age + 1) * stride, 1)] ?? 0;
      return this.finished ? this.replay.applied : this.changes.starts[before + 1];
    });
  }

  /** The last store of each worker in this step, and then that of the serial code. */
  cursors() {
    const { funcs, spots, stages, storeStops, bytes } = this.steps, found = [];
    // On a comparison's clock, the steps of a store's loads belong to that store.
    const step = this.step && (storeStops[countUpTo(storeStops, this.step - 1)] ?? this.step);
    for (let worker = 0; worker <= WORKERS; worker++) {
      const at = worker * bytes.length + step;
      if (funcs[at] !== NONE) found.push({ worker, func: funcs[at], spot: spots[at], stage: stages[at], step });
    }
    return found;
  }

  shadeOf(spot) {
    const stored = this.replay.lastStore[spot];
    return stored === NONE ? this.spots.shade[spot] : this.changes.shade[stored];
  }

  /** The binary digits of the longest wait from a store to a load of a spot, or 0. */
  waitOf(spot) {
    const loaded = this.replay.lastLoad[spot];
    return loaded === NONE ? 0 : this.replay.longestWait[loaded];
  }

  /** The entry of a spot's value at the playhead. Of stores that share a step, the chosen one. */
  entryOf(spot) {
    const { history, selection, step } = this;
    const chosen = selection?.chosen.find((entry) => history.spot[entry] === spot && history.step[entry] === step);
    return selection?.store !== null && chosen !== undefined ? chosen : history.entryAt(spot, step, this.shadeOf(spot) === INVALID_SHADE);
  }

  /** A spot's value as text, or null while it has none. */
  valueOf(spot) {
    const shade = this.shadeOf(spot), panel = this.panelOf(spot);
    if (shade === EMPTY_SHADE) return null;
    return this.history.spell(this.entryOf(spot), panel.types[panel.elementOf(spot)]);
  }

  /** A cell's place in words that hold for other runs, and for the address. */
  addressOf(cell) {
    const panel = this.panelOf(cell);
    return { name: panel.name, point: panel.pointOf(cell), tupleElement: panel.elementOf(cell) };
  }

  cellAt({ name, point, tupleElement }) {
    return this.panels.find((panel) => panel.name === name)?.cellAt(point, tupleElement) ?? null;
  }

  /** Select a cell, or none. `store` narrows that to one of the times that it was stored. */
  select(cell, store = null) {
    this.selection = null;
    if (cell === null) return;
    const { history } = this;
    const channels = this.panelOf(cell).spotsOf(cell).map((spot) => history.entriesOf(spot));
    const stored = channels.map((entries) => entries.filter((entry) => history.step[entry] > 0));
    if (stored[0][store] === undefined) store = null;
    const chosen = store === null ? channels.flat() : stored.flatMap((entries) => entries[store] ?? []);
    const marks = new Uint8Array(this.panelNumbers.length);
    const sources = this.panels.map(() => 0), users = this.panels.map(() => 0);
    const lineage = history.lineageOf(chosen);
    let hidden = 0;
    for (let entry = 0; entry < lineage.length; entry++) {
      const spot = history.spot[entry], mark = lineage[entry];
      if (spot === NONE) hidden |= mark;
      if (!mark || spot < 0) continue;
      const marked = this.panelOf(spot).cellOf(spot), fresh = marked === cell ? 0 : mark & ~marks[marked];
      if (fresh & SOURCE) sources[this.panelNumbers[spot]]++;
      if (fresh & USER) users[this.panelNumbers[spot]]++;
      marks[marked] |= mark;
    }
    const own = marks[cell];
    marks[cell] = CHOSEN;
    const storeSteps = stored[0].map((entry) => history.step[entry]);
    this.selection = { cell, store, chosen, storeSteps, marks, sources, users, own, hidden };
  }
}
