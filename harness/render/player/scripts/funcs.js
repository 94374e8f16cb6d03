// The table of a run's Funcs, which can be sorted and searched.

class FuncTable {
  constructor(player, view) {
    Object.assign(this, { player, view, column: 0, descending: true });
    this.root = fromTemplate("funcs");
    this.search = this.root.querySelector("input");
    this.search.oninput = () => this.arrange();
    this.search.onkeydown = ({ key }) => {
      if (key === "Enter") this.bestMatch()?.querySelector("button:enabled")?.click();
      if (key === "Enter" || key === "Escape") this.search.blur();
    };
    this.headings = [["Func", "Its name"], ...player.funcColumns].map(([label, title], at) =>
      element("th", { scope: "col" }, element("button", { title, onclick: () => this.sortBy(at - 1) }, label)));
    this.root.querySelector("tr").append(...this.headings);
    this.mostWork = Math.max(...view.run.funcs.map(({ readings }) => readings[0][1])) || 1;
    this.rows = view.run.funcs.map((func) => ({ ...func, body: this.bodyOf(func) }));
    this.arrange();
  }

  bodyOf({ func, name, readings, diagnoses }) {
    const { player, view } = this, disabled = !view.run.neighbourhoods[func];
    const title = `Show only ${name} and its neighbours`;
    const open = element("button", { className: "link", title, disabled }, name);
    open.onclick = () => player.setScope(player.scope === name ? OVERVIEW : name);
    const zoom = Object.assign(fromTemplate("zoom-to"), { disabled, onclick: () => view.zoomTo(func) });
    zoom.title = zoom.ariaLabel = `Zoom to ${name}`;
    const cells = readings.map(([text]) => element("td", {}, text));
    const heading = element("th", { scope: "row" }, element("div", {}, zoom, open));
    heading.style.setProperty("--share", `${(100 * readings[0][1]) / this.mostWork}%`);
    const notes = diagnoses.map((finding) =>
      element("tr", { className: "diagnosis" }, element("td", { colSpan: cells.length + 1 }, element("p", {}, ...wordsOf(finding)))));
    return element("tbody", {}, element("tr", {}, heading, ...cells), ...notes);
  }

  /** The row with just the name that was typed, or else the first that has a panel. */
  bestMatch() {
    const typed = this.search.value.trim();
    const exact = this.rows.find(({ name }) => name === typed) ?? this.rows.find(({ name }) => name.toLowerCase() === typed.toLowerCase());
    return exact?.body ?? this.root.querySelector("tbody:not([hidden]):has(button:enabled)");
  }

  sortBy(column) {
    this.descending = column === this.column ? !this.descending : column >= 0;
    this.column = column;
    this.arrange();
  }

  /** An unknown figure comes last, whichever way the column is sorted. */
  arrange() {
    const { column, descending } = this, sign = descending ? -1 : 1, wanted = this.search.value.trim().toLowerCase();
    const order = (first, second) => {
      if (column < 0) return sign * first.name.localeCompare(second.name, "en", { numeric: true });
      const [a, b] = [first, second].map(({ readings }) => readings[column][1]);
      return (a === null) - (b === null) || sign * (a - b);
    };
    for (const { name, body } of this.rows) body.hidden = !name.toLowerCase().includes(wanted);
    this.root.querySelector("table").append(...[...this.rows].sort(order).map(({ body }) => body));
    this.headings.forEach((heading, at) =>
      heading.setAttribute("aria-sort", at - 1 !== column ? "none" : descending ? "descending" : "ascending"));
  }

  /** The chosen Func's schedule stands under its row. */
  choose(code, func) {
    this.root.querySelector(".own-schedule")?.remove();
    this.chosen = func;
    if (func === null) return;
    const lines = code.scheduleOf(func).flatMap(({ text, place }) => [place ? element("span", {}, place) : "", element("code", {}, text)]);
    const words = element("p", {}, ...(lines.length ? lines : [code.whyUnscheduled(func)]));
    const { body, readings } = this.rows[func];
    body.append(element("tr", { className: "diagnosis own-schedule" }, element("td", { colSpan: readings.length + 1 }, words)));
    const pane = this.root.parentNode, below = body.getBoundingClientRect().bottom - pane.getBoundingClientRect().bottom;
    if (below > 0 || body.offsetTop < pane.scrollTop) pane.scrollTop += below + pane.clientHeight / 4;
  }

  draw(code, chosen) {
    if (chosen !== this.chosen) this.choose(code, chosen);
    const running = this.view.run.cursors().map(({ func }) => func);
    for (const { func, name, body } of this.rows) {
      body.classList.toggle("marked", running.includes(func));
      body.classList.toggle("chosen", name === this.player.scope);
    }
  }
}
