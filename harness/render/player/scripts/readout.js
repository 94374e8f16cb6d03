// The two lines under the stage: a cell's value and counts, and the selected cell's lineage.

const MOST_STORES_LISTED = 8, MOST_FUNCS_LISTED = 4;

class Readout {
  constructor(player) {
    this.player = player;
    this.selection = undefined;
  }

  draw() {
    const { hovered, card, steering } = this.player, { selection } = card.run;
    const line = byId("cell");
    line.ariaLive = steering ? "polite" : "off";
    if (hovered) line.replaceChildren(...describeCell(hovered.card.run, hovered.cell));
    else if (selection) line.replaceChildren(...describeCell(card.run, selection.cell));
    else line.replaceChildren(...this.describeStep(card.run));
    if (selection === this.selection) return;
    // Picking another store of the same cell keeps the buttons, and so the keyboard's focus.
    const sameCell = selection && selection.cell === this.selection?.cell && card === this.card;
    Object.assign(this, { selection, card });
    if (!selection) {
      const hint = card.run.ledger.noSources ? "its value" : "its sources and its uses";
      const notices = EMBEDDED && byId("notices")?.textContent;
      byId("lineage").replaceChildren(notices || `Pick a cell to see ${hint}.`);
      return;
    }
    if (!sameCell) {
      this.story = element("span");
      this.stores = this.storeButtons(card);
      byId("lineage").replaceChildren(this.stores, this.story);
    }
    for (const button of this.stores.children) button.ariaPressed = button.store === selection.store;
    this.story.replaceChildren(...describeLineage(card.run));
  }

  describeStep(run) {
    const cursor = run.cursors().find(({ spot }) => spot !== NONE);
    if (cursor && this.player.cards.length === 1) {
      return describeCell(run, run.panelOf(cursor.spot).cellOf(cursor.spot));
    }
    if (this.player.cards.length > 1) return [element("code", {}, run.name), ` ${run.caption}`];
    const counts = this.player.card.counts(run.step);
    const totals = run.counters.map(({ label }, at) => `${counts[at]} ${label}`).join(" · ");
    return [run.step ? totals : "Nothing has happened yet."];
  }

  /** A cell that was stored several times gets a button for each: the first and last, if many. */
  storeButtons(card) {
    const { cell, storeSteps } = card.run.selection, buttons = element("span");
    if (storeSteps.length < 2 || card.run.ledger.noSources) return buttons;
    const add = (store, label) => buttons.append(element("button", {
      store,
      onclick: () => {
        if (store !== null) this.player.goTo(storeSteps[store]);
        this.player.select(card, cell, store);
      },
    }, label));
    add(null, `all ${spellCount(storeSteps.length)} stores`);
    const each = storeSteps.length > MOST_STORES_LISTED ? 2 : storeSteps.length;
    for (let store = 0; store < storeSteps.length; store++) {
      if (store < each || store >= storeSteps.length - each) add(store, `#${spellCount(store + 1)}`);
    }
    buttons.className = "part";
    return buttons;
  }
}

function describeCell(run, cell) {
  const panel = run.panelOf(cell), spots = panel.spotsOf(cell), { replay } = run;
  const total = (counts) => spots.reduce((sum, spot) => sum + counts[spot], 0);
  const times = (known, counts) => (known ? `${spellCount(total(counts))}×` : UNKNOWN);
  const values = spots.map((spot) => run.valueOf(spot)), filled = values.some((value) => value !== null);
  const spelled = values.map((value) => value ?? UNKNOWN).join(", ");
  const facts = [
    filled && !panel.exact && `one of its values is ${spelled}`,
    total(replay.stores) && !total(replay.live) && "freed",
    panel.input ? "input" : `stored ${times(panel.storesKnown, replay.stores)}`,
    `loaded ${times(panel.loadsKnown, replay.loads)}`,
  ];
  const name = panel.nameOf(cell) + (filled && panel.exact ? ` = ${spelled}` : "");
  return [element("code", {}, name), ` · ${facts.filter(Boolean).join(" · ")}${run.finished ? "" : " so far"}`];
}

function describeLineage(run) {
  const { noSources, caveat } = run.ledger, { cell, sources, users, hidden, storeSteps } = run.selection;
  if (noSources) return [`What it came from is unknown. ${noSources}`];
  const part = (kind, lead, counts, mark, otherwise) => {
    const reached = run.panels.flatMap(({ name }, at) => (counts[at] ? { name, count: counts[at] } : []));
    if (mark === SOURCE) reached.reverse();
    const found = reached.map(({ name, count }, at) => `${at ? spellCount(count) : plural(count, "cell")} of ${name}`);
    const others = found.splice(MOST_FUNCS_LISTED).length;
    if (others) found.push(plural(others, "more Func"));
    if (hidden & mark) found.push("cells that are not drawn");
    const words = found.length ? [swatchOf(kind), `${lead} ${found.join(", ")}`] : [otherwise];
    return element("span", { className: "part" }, ...words, " ");
  };
  const panel = run.panelOf(cell), unstored = panel.input ? "An input." : "No store to it was traced.";
  return [
    part("source", "computed from", sources, SOURCE, storeSteps.length ? "Computed with no traced loads." : unstored),
    part("user", "used by", users, USER, panel.output ? "Part of the output." : "No traced store used it."),
    caveat,
  ];
}
