// The tabs beside the stage: source and loop nest, the lowered statement, and the findings.

const QUIET_CODE = /(#.*|\/\/.*|^\s*(?:produce|consume|store|for|unrolled) | in \[.*\]:|[(),:.=[\]]+)/;

class CodeTabs {
  constructor(player) {
    this.player = player;
    this.pane = byId("pane");
    this.tab = "schedule";
    const chooser = byId("code-run");
    chooser.append(...player.cards.map(({ run }) => element("option", {}, run.name)));
    chooser.onchange = () => player.focusOn(player.cards[chooser.selectedIndex]);
  }

  show(run) {
    this.run = run;
    const tabs = [
      Object.keys(run.listings).length && "schedule",
      run.lowered && "lowered",
      run.findings.length && "findings",
    ].filter(Boolean);
    byId("code").hidden = !tabs.length && this.player.cards.length === 1;
    byId("code-run").selectedIndex = this.player.cards.indexOf(this.player.card);
    byId("tabs").replaceChildren(...tabs.map((tab) => element("button", { onclick: () => this.open(tab) }, tab)));
    this.tabs = tabs;
    this.open(tabs.includes(this.tab) ? this.tab : tabs[0]);
  }

  open(tab) {
    const { run, pane } = this;
    Object.assign(this, { tab, lines: [] });
    press(byId("tabs").children, this.tabs.indexOf(tab));
    pane.replaceChildren();
    if (tab === "lowered") pane.append(element("pre", { className: "lowered" }, element("div", {}, run.lowered)));
    if (tab === "findings") pane.append(...run.findings.map((text) => element("p", {}, text)));
    for (const title of tab === "schedule" ? ["schedule", "loop nest"] : []) {
      if (run.listings[title]) pane.append(element("h3", {}, title), this.listing(title));
    }
    pane.scrollTo(0, 0);
    this.player.redraw();
  }

  listing(title) {
    const listing = element("pre", { className: title === "schedule" ? "wraps" : "nest" });
    for (const [text, stages] of this.run.listings[title]) {
      // A long chain of calls breaks before a dot, if that is enough.
      const calls = text.replaceAll(").", ")\n.").split("\n").map((call) =>
        element("span", { className: "call" }, ...call.split(QUIET_CODE).map((piece, at) =>
          at % 2 ? element("span", { className: "quiet" }, piece) : piece)));
      const line = listing.appendChild(element("div", {}, ...calls));
      if (stages.length) this.lines.push({ line, stages });
    }
    return listing;
  }

  draw() {
    const { pane, player } = this;
    if (this.run !== player.card.run) this.show(player.card.run);
    const cursors = this.run.cursors();
    let newest = null;
    for (const { line, stages } of this.lines) {
      const marked = stages.some(([func, updating]) =>
        cursors.some((cursor) => cursor.func === func && cursor.updating === updating));
      if (marked && !line.classList.contains("marked")) newest = line;
      line.classList.toggle("marked", marked);
    }
    if (newest) {
      const { offsetTop: top, offsetHeight: height } = newest;
      pane.scrollTop = clamp(pane.scrollTop, top + 2 * height - pane.clientHeight, top - height);
      // A deep nest is indented out of sight.
      const { scrollWidth, clientWidth } = pane, right = newest.lastChild.offsetLeft + newest.lastChild.offsetWidth;
      if (scrollWidth > clientWidth) pane.scrollLeft = right + height - clientWidth;
    }
  }
}
