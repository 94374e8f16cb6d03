// The two lines under the stage: a cell's value and counts, and its lineage or the step's reads.

const MOST_STORES_LISTED = 8, MOST_FUNCS_LISTED = 4, MOST_READS_LISTED = 4, MOST_FUNCS_READ = 3;

class Readout {
  constructor(player) {
    this.player = player;
    this.selection = undefined;
  }

  draw() {
    const { hovered, runView, steering, view } = this.player, { selection } = runView.run;
    const line = byId("cell");
    line.ariaLive = steering ? "polite" : "off";
    if (hovered && hovered.cell !== null) line.replaceChildren(...describeCell(hovered.runView.run, hovered.cell, view));
    else if (selection) line.replaceChildren(...describeCell(runView.run, selection.cell, view));
    else line.replaceChildren(...this.describeStep(runView.run));
    byId("storing").replaceChildren(...(selection ? describeStoring(runView.run) : []));
    if (selection && selection === this.selection) return;
    // Picking another store of the same cell keeps the buttons, and so the keyboard's focus.
    const sameCell = selection && selection.cell === this.selection?.cell && runView === this.runView;
    Object.assign(this, { selection, runView });
    if (!selection) {
      const pointing = hovered && hovered.cell !== null, reads = pointing || this.player.transport.playing ? [] : describeReads(runView.run);
      const hint = runView.run.history.no_sources ? "its value" : "its sources and its uses";
      const notices = EMBEDDED && byId("notices")?.textContent;
      const words = reads.length ? reads : [notices || `Pick a cell to see ${hint}${EMBEDDED ? "" : ", or a name to see its neighbours"}.`];
      if (words[0] !== byId("lineage").textContent) byId("lineage").replaceChildren(...words);
      return;
    }
    if (!sameCell) {
      this.story = element("span");
      this.stores = this.storeButtons(runView);
      byId("lineage").replaceChildren(this.stores, this.story);
    }
    for (const button of this.stores.children) button.setAttribute("aria-pressed", button.store === selection.store);
    this.story.replaceChildren(...describeLineage(runView.run));
  }

  describeStep(run) {
    const cursor = run.cursors().find(({ spot }) => spot !== NONE);
    if (cursor && this.player.runViews.length === 1) {
      return describeCell(run, run.panelOf(cursor.spot).cellOf(cursor.spot), this.player.view);
    }
    if (this.player.runViews.length > 1) return [element("code", {}, run.name), ` ${run.caption}`];
    const totals = this.player.runView.counts().filter((_, at) => !HIDDEN.includes(run.counters[at].label)).map((count) => count.join(" ")).join(" · ");
    return [run.step ? totals : "Nothing has happened yet."];
  }

  /** A cell that was stored several times gets a button for each: the first and last, if many. */
  storeButtons(runView) {
    const { cell, storeSteps } = runView.run.selection, buttons = element("span");
    if (storeSteps.length < 2 || runView.run.history.no_sources) return buttons;
    const add = (store, label) => buttons.append(element("button", {
      store,
      onclick: () => {
        if (store !== null) this.player.goTo(storeSteps[store]);
        this.player.select(runView, cell, store);
      },
    }, label));
    add(null, `all ${spellCount(storeSteps.length)} ${runView.run.panelOf(cell).inlined ? "calls" : "stores"}`);
    const each = storeSteps.length > MOST_STORES_LISTED ? 2 : storeSteps.length;
    for (let store = 0; store < storeSteps.length; store++) {
      if (store < each || store >= storeSteps.length - each) add(store, `#${spellCount(store + 1)}`);
    }
    buttons.className = "part";
    return buttons;
  }
}

/** The cell that the step stores, while the read-out is about another. */
function describeStoring(run) {
  const spots = run.cursors().map(({ spot }) => spot).filter((spot) => spot !== NONE);
  const cells = spots.map((spot) => run.panelOf(spot).cellOf(spot));
  if (!cells.length || cells.includes(run.selection.cell)) return [];
  return [swatchOf("store"), "storing ", element("code", {}, run.panelOf(cells[0]).nameOf(cells[0]))];
}

function describeCell(run, cell, view) {
  const panel = run.panelOf(cell), spots = panel.spotsOf(cell), { replay } = run;
  const total = (counts) => spots.reduce((sum, spot) => sum + counts[spot], 0);
  // For each point, as the legend counts: channels that differ are listed, and points that share the cell averaged.
  const times = (verb, known, counts) => {
    if (!known) return `${verb} ${UNKNOWN}`;
    const each = spots.map((spot) => `${spellCount(Math.round((10 * counts[spot]) / Math.max(run.spots.cells[spot], 1)) / 10)}×`);
    return `${verb} ${(new Set(each).size > 1 ? each : each.slice(0, 1)).join(", ")}${panel.exact ? "" : " per point"}`;
  };
  const values = spots.map((spot) => run.valueOf(spot)), filled = values.some((value) => value !== null);
  const spelled = values.map((value) => value ?? UNKNOWN).join(", "), stored = total(replay.stores) > 0;
  const counts = [
    view.name === "recompute" && stored && !panel.inlined && times("computed", true, replay.pure),
    panel.role === "input" ? "input" : times(panel.inlined ? "computed" : "stored", panel.storesKnown, replay.stores),
    !panel.inlined && !HIDDEN.includes("loads") && times("loaded", panel.loadsKnown, replay.loads),
  ];
  const wait = Math.max(...spots.map((spot) => run.waitOf(spot))), worker = run.changes.worker[replay.lastStore[cell]];
  const waited = wait > 1 ? `${spellCount(2 ** (wait - 1))} to ${spellCount(2 ** wait - 1)} accesses` : "1 access";
  const facts = [
    filled && !panel.exact && `one of its values is ${spelled}`,
    stored && panel.exact && describeThread(run, spots[0]),
    panel.inlined ? "inlined" : stored && !total(replay.live) && "freed",
    view.name === "reuse" && wait && `longest wait for a load: ${waited}`,
    view.name === "tasks" && view.known && stored && (worker === NONE ? "outside any task" : `by worker ${worker + 1}`),
    ...counts,
  ];
  const name = panel.nameOf(cell) + (filled && panel.exact ? ` = ${spelled}` : "");
  return [element("code", {}, name), ` · ${facts.filter(Boolean).join(" · ")}${run.finished ? "" : " so far"}`];
}

/** What the step at the playhead loads, and which points of inlined Funcs it computes on the way. */
function describeReads(run) {
  const { spot: spots, loads, stores } = run.changes, byPanel = new Map();
  let unseen = run.finished ? 0 : run.steps.loads[run.step] - run.steps.loads[run.storeBefore];
  for (let at = run.glowsFrom[0]; at < run.replay.applied; at++) {
    const panel = run.panelOf(spots[at]);
    if (!loads[at] && !(panel.inlined && stores[at])) continue;
    if (!byPanel.has(panel)) byPanel.set(panel, new Set());
    byPanel.get(panel).add(spots[at]);
    unseen -= loads[at];
  }
  const part = (kind, lead, inlined, more) => {
    const found = [...byPanel].filter(([panel]) => panel.inlined === inlined);
    const few = found.reduce((sum, [, each]) => sum + each.size, 0) <= MOST_READS_LISTED;
    const names = found.flatMap(([panel, each]) => {
      const ordered = [...each].sort((first, second) => first - second);
      if (few || each.size === 1) return ordered.map((spot) => panel.nameOf(spot, true));
      return `${panel.exact ? `${spellCount(each.size)} of` : "in"} ${panel.nameOfAll(ordered)}`;
    });
    const others = names.splice(few ? MOST_READS_LISTED : MOST_FUNCS_READ).length;
    names.push(...[others && plural(others, "more Func"), more].filter(Boolean));
    return names.length ? element("span", { className: "part" }, swatchOf(kind), `${lead} ${names.join(", ")} `) : [];
  };
  const undrawn = unseen > 0 && `${plural(unseen, "value")} not drawn`;
  return [part("load", "reads", false, undrawn), part("store", "inlines", true)].flat();
}

function describeLineage(run) {
  const { no_sources: noSources, caveat } = run.history, { cell, sources, users, own, hidden, storeSteps } = run.selection;
  if (noSources) return [`What it came from is unknown. ${noSources}`];
  const part = (kind, lead, counts, mark, otherwise) => {
    const reached = run.panels.flatMap(({ name, role }, at) => (counts[at] ? { name, role, count: counts[at] } : []));
    if (mark === SOURCE) reached.reverse();
    // The nearest Funcs are named, and always the inputs or outputs where the lineage ends.
    const near = reached.filter(({ role }) => role === "func"), ends = reached.filter(({ role }) => role !== "func");
    const others = near.splice(Math.max(MOST_FUNCS_LISTED - ends.length, 1)).length;
    const found = [...near, ...ends].map(({ name, count }, at) => `${at ? spellCount(count) : plural(count, "cell")} of ${name}`);
    if (others) found.splice(near.length, 0, plural(others, "more Func"));
    if (own & mark) found.unshift(mark === SOURCE ? "its earlier value" : "its own update");
    if (hidden & mark) found.push("cells that are not drawn");
    const words = found.length ? [swatchOf(kind), `${lead} ${found.join(", ")}`] : [otherwise];
    return element("span", { className: "part" }, ...words, " ");
  };
  const panel = run.panelOf(cell), unstored = panel.role === "input" ? "An input." : "No store to it was traced.";
  return [
    part("source", "computed from", sources, SOURCE, storeSteps.length ? "Computed with no traced loads." : unstored),
    part("user", "used by", users, USER, panel.role === "output" ? "Part of the output." : "No traced store used it."),
    caveat,
  ];
}
