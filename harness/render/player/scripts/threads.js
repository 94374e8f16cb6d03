// The threads of the GPU blocks that are running, and the block and thread that stored a value.

class ThreadGrids {
  constructor(run, root) {
    this.run = run;
    root.hidden = !run.threads;
    this.cards = Array.from({ length: run.threads ? WORKERS : 0 }, () => {
      const card = { title: element("b"), detail: element("span"), canvas: element("canvas") };
      root.append(element("div", {}, card.title, card.detail, card.canvas));
      return card;
    });
  }

  draw(look) {
    const { threads, finished, step } = this.run;
    this.cards.forEach((card, worker) => {
      const number = threads.shown.at((finished ? -1 : step) * WORKERS + worker);
      card.canvas.parentNode.hidden = finished && number === NONE;
      if (number === card.number && look === card.look) return;
      Object.assign(card, { number, look });
      const [title, detail, columns, busy] = threads.grids[number] ?? ["", "", 1, ""];
      card.title.textContent = title;
      card.detail.textContent = card.detail.title = detail;
      const context = Object.assign(card.canvas, { width: 5 * columns, height: 5 * Math.ceil(busy.length / columns) }).getContext("2d");
      for (let thread = 0; thread < busy.length; thread++) {
        context.fillStyle = css(busy[thread] === "0" ? look.line : finished ? look.text : look.workers[worker]);
        context.fillRect(5 * (thread % columns), 5 * Math.floor(thread / columns), 4, 4);
      }
    });
  }
}

/** Of the value that a spot has at the playhead, if a kernel stored it. */
function describeThread(run, spot) {
  const { places } = run.history, entry = places ? run.entryOf(spot) : NONE;
  if (entry === NONE || places[0][entry] === NONE) return "";
  const [block, thread] = [places.slice(0, 3), places.slice(3)].map((axes) => axes.map((axis) => axis[entry]).join(", "));
  return `block (${block}), thread (${thread})`;
}
