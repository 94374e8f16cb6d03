// The tabs beside the stage: the code, the table of Funcs, a GPU's warps, the findings, the
// lowered statement and the assembly.

class Tabs {
  constructor(player) {
    this.player = player;
    this.pane = byId("pane");
    const { overviews, warps } = player.runViews[0].run, conflicts = warps?.funcs.some(([, gpu]) => gpu.bank_conflict_ways > 1);
    this.tab = overviews[0].hidden ? "funcs" : conflicts ? "warps" : "schedule";
    const chooser = byId("code-run");
    chooser.append(...player.runViews.map(({ run }) => element("option", {}, run.name)));
    chooser.onchange = () => player.focusOn(player.runViews[chooser.selectedIndex]);
  }

  show(runView) {
    const { player } = this, { run } = runView;
    Object.assign(this, { runView, code: new Code(run), funcs: new FuncTable(player, runView) });
    this.contents = {
      schedule: this.code.parts,
      funcs: [this.funcs.root],
      warps: run.warps ? describeWarps(run.warps) : [],
      findings: run.findings.map((finding) => this.finding(finding)),
      lowered: run.lowered ? [element("pre", { className: "lowered" }, element("div", {}, run.lowered))] : [],
    };
    byId("code-run").selectedIndex = player.runViews.indexOf(runView);
    this.list(run.listings);
    this.open(this.tabs.includes(this.tab) ? this.tab : this.tabs[0]);
  }

  list(listings) {
    this.assembly = new Assembly(this.player, listings);
    this.contents.assembly = listings.length ? [this.assembly.root] : [];
    this.tabs = Object.keys(this.contents).filter((tab) => this.contents[tab].length);
    byId("tabs").replaceChildren(...this.tabs.map((tab) => element("button", { onclick: () => this.open(tab) }, tab)));
    press(byId("tabs").children, this.tabs.indexOf(this.tab));
  }

  /** Under `watch` the assembly comes after the picture. A reader who had it open gets it back. */
  addAssembly(listings) {
    if (this.tabs.includes("assembly") || !listings.length) return;
    this.list(listings);
    if (this.wanted === "assembly") this.open("assembly");
  }

  open(tab) {
    this.tab = this.wanted = tab;
    press(byId("tabs").children, this.tabs.indexOf(tab));
    this.pane.replaceChildren(...this.contents[tab]);
    this.pane.scrollTo(0, 0);
    this.code.marked = this.code.chosen = undefined;
    this.player.redraw();
  }

  search() {
    this.open("funcs");
    this.funcs.search.focus();
  }

  finding(finding) {
    if (finding.func === null) return element("p", { className: "finding" }, ...wordsOf(finding));
    return element("button", { className: "finding", onclick: () => this.player.visit(this.runView, finding) }, ...wordsOf(finding));
  }

  draw() {
    if (this.runView !== this.player.runView) this.show(this.player.runView);
    const chosen = this.runView.run.funcs.find(({ name }) => name === this.player.chosen)?.func ?? null;
    this.code.draw(this.tab === "schedule" ? this.pane : null, chosen);
    if (this.tab === "funcs") this.funcs.draw(this.code, chosen);
    if (this.tab === "assembly") this.assembly.draw(this.player.chosen);
  }
}

const wordsOf = ({ text, suggestion }) => (suggestion ? [text, element("code", { className: "suggestion" }, suggestion)] : [text]);
