// The schedule's source and the loop nest, with the running lines marked and the loops' values.

const QUIET_CODE = /(#.*|\/\/.*|^\s*(?:produce|consume|store|for|unrolled) | in \[.*\]:|[(),:.=[\]]+)/;

class Code {
  constructor(run) {
    this.run = run;
    this.lines = [];
    this.parts = run.code.flatMap((block) => [element("h3", {}, block.title), this.block(block)]);
  }

  block({ wraps, lines }) {
    const block = element("pre", { className: wraps ? "wraps" : "nest" });
    for (const [text, stages] of lines) {
      // A long chain of calls breaks before a dot, if that is enough.
      const calls = text.replaceAll(").", ")\n.").split("\n").map((call) =>
        element("span", { className: "call" }, ...call.split(QUIET_CODE).map((piece, at) =>
          at % 2 ? element("span", { className: "quiet" }, piece) : piece)));
      const line = block.appendChild(element("div", {}, ...calls));
      if (stages.length) this.lines.push({ line, stages, text });
    }
    return block;
  }

  /** `pane` is what scrolls to the running line, if the code is on show. */
  draw(pane) {
    const cursors = this.run.cursors();
    let last = null;
    for (const each of this.lines) {
      const marked = each.stages.some(([func, stage]) => cursors.some((at) => at.func === func && at.stage === stage));
      each.line.classList.toggle("marked", marked);
      if (marked) last = each;
    }
    byId("running").textContent = last?.text.trim() ?? "";
    if (pane && last && last !== this.marked) {
      const { offsetTop: top, offsetHeight: height, lastChild } = last.line;
      pane.scrollTop = clamp(pane.scrollTop, top + 2 * height - pane.clientHeight, top - height);
      // A deep nest is indented out of sight.
      const { scrollWidth, clientWidth } = pane, right = lastChild.offsetLeft + lastChild.offsetWidth;
      if (scrollWidth > clientWidth) pane.scrollLeft = right + height - clientWidth;
    }
    this.marked = last;
  }
}
