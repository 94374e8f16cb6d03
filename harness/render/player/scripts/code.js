// The schedule's source and the loop nest, with the running lines and the chosen Func's marked.

const QUIET_CODE = /(#.*|\/\/.*|^\s*(?:produce|consume|store|for|unrolled) | in \[.*\]:|[(),:.=[\]]+)/;

const NO_VALUE = -(2 ** 31);
const CHARACTER = 9; // At most, in pixels.

class Code {
  constructor(run) {
    this.run = run;
    this.lines = [];
    this.valued = [];
    this.unscheduled = element("p", { className: "unscheduled" });
    this.parts = run.code.flatMap((block) => [element("h3", {}, block.title), this.block(block)]);
    if (this.parts.length) this.parts.unshift(this.unscheduled);
  }

  block({ wraps, lines }) {
    const block = element("pre", { className: wraps ? "wraps" : "nest" });
    for (const [text, stages, loops, place] of lines) {
      const indent = wraps ? text.length - text.trimStart().length : 0;
      // A long chain of calls breaks before a dot, if that is enough.
      const calls = text.slice(indent).replaceAll(").", ")\n.").split("\n").map((call) =>
        element("span", { className: "call" }, ...call.split(QUIET_CODE).map((piece, at) =>
          at % 2 ? element("span", { className: "quiet" }, piece) : piece)));
      const line = block.appendChild(element("div", {}, ...calls));
      if (indent) calls[0].prepend(element("span", { className: "indent" }, text.slice(0, indent)));
      line.style.setProperty("--indent", `${indent / 2}ch`);
      if (stages.length) this.lines.push({ line, stages, loops, text, place, wraps });
    }
    return block;
  }

  /** The lines that schedule a Func. Each that does not follow another has its file and line. */
  scheduleOf(func) {
    const own = this.lines.filter(({ wraps, stages }) => wraps && stages.some(([each]) => each === func));
    return own.map(({ line, text, place }, at) => ({ line, text, place: line.previousSibling === own[at - 1]?.line ? "" : place }));
  }

  whyUnscheduled(func) {
    const { name, place } = this.run.funcs[func];
    return `No line schedules ${name}.${place ? ` It is defined at ${place}.` : ""}`;
  }

  choose(func, pane) {
    const own = this.scheduleOf(func);
    for (const { line } of this.lines) {
      line.classList.remove("chosen");
      delete line.dataset.place;
    }
    for (const { line, place } of own) {
      line.classList.add("chosen");
      if (place) line.dataset.place = place;
    }
    this.unscheduled.textContent = func === null || own.length ? "" : this.whyUnscheduled(func);
    if (func !== null) pane.scrollTo(0, own.length ? own[0].line.offsetTop - pane.clientHeight / 4 : 0);
    this.chosen = func;
  }

  /** `pane` is what scrolls to the chosen Func or else to the running line, if the code is on show. */
  draw(pane, chosen) {
    if (pane && chosen !== this.chosen) this.choose(chosen, pane);
    const cursors = this.run.cursors();
    const runs = ({ stages }, cursor) => stages.some(([func, stage]) => cursor.func === func && cursor.stage === stage);
    for (const each of this.lines) each.line.classList.toggle("marked", cursors.some((cursor) => runs(each, cursor)));
    // Of several workers, the first is followed.
    const [first] = cursors, last = first && this.lines.findLast((each) => runs(each, first));
    for (const line of this.valued.splice(0)) delete line.dataset.value;
    const values = (last?.loops ?? []).flatMap(([number, name], depth) => {
      const value = this.run.loopValues[depth][first.step], line = last.line.parentNode.children[number];
      if (value === NO_VALUE) return [];
      line.dataset.value = `${name.split(".").slice(-2).join(".")} = ${value}`;
      this.valued.push(line);
      return `${name}=${value}`;
    });
    byId("running").textContent = last ? `${last.text.trim()}  ${values.join(" ")}` : "";
    if (pane && chosen === null && last && last !== this.marked) {
      const { offsetTop: top, offsetHeight: height } = last.line;
      pane.scrollTop = clamp(pane.scrollTop, top + 2 * height - pane.clientHeight, top - height);
      // A deep nest is indented out of sight. A loop's value stands after the end of its text.
      const end = ({ lastChild, dataset }) => lastChild.offsetLeft + lastChild.offsetWidth + CHARACTER * (dataset.value?.length ?? 0);
      const { scrollWidth, clientWidth } = pane;
      if (scrollWidth > clientWidth) pane.scrollLeft = Math.max(...[last.line, ...this.valued].map(end)) + height - clientWidth;
    }
    this.marked = last;
  }
}
