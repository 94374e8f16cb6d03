// A run's part of the page: its name, running counts, stage and memory strip.

const ZOOM_STEP = 1.5;

class RunView {
  constructor(player, run) {
    Object.assign(this, { player, run });
    const root = (this.root = byId("run").content.firstElementChild.cloneNode(true));
    Object.assign(root.querySelector("h2"), { textContent: run.name, title: run.caption });
    root.querySelector(".incomplete").textContent = run.incomplete && `Incomplete. ${run.incomplete}`;
    this.stage = new Stage(run, root.querySelector(".stage canvas"));
    this.stage.canvas.ariaLabel = `The cells of ${run.name}. Press Enter to select one, and move it with the arrows.`;
    this.stage.canvas.addEventListener("focus", () => player.focusOn(this));
    this.strip = new Strip(player, run, root.querySelector(".strip"));
    listenToPointers(player, this);
    const factors = [0, 1 / ZOOM_STEP, ZOOM_STEP];
    root.querySelectorAll(".zoom button").forEach((button, at) => {
      button.onclick = () => this.zoomBy(factors[at]);
    });

    const names = [...run.counters, { name: "memory", label: "memory" }];
    const widest = [...this.counts(player.lastStep), spellBytes(run.peakBytes && run.mostBytes)];
    this.readings = names.map(({ name, label }, at) => {
      const reading = element("dd");
      reading.style.minWidth = `${widest[at].length}ch`;
      root.querySelector(".counters").append(element("div", { className: name }, element("dt", {}, label), reading));
      return reading;
    });
  }

  counts(step) {
    return this.run.counters.map(({ name, prefix }) =>
      prefix === null ? UNKNOWN : prefix + spellCount(this.run.steps[name][step]));
  }

  /** Towards the selected cell, if there is one. */
  zoomBy(factor) {
    const { camera } = this.stage, { selection } = this.run;
    const [x, y, width, height] = selection ? camera.cellRect(selection.cell) : [0, 0, camera.width, camera.height];
    camera.zoomBy(factor, x + width / 2, y + height / 2);
    this.player.redraw();
  }

  draw() {
    const { run } = this;
    const bytes = run.finished || run.peakBytes === null ? run.peakBytes : run.steps.bytes[run.step];
    [...this.counts(run.step), spellBytes(bytes)].forEach((text, at) => {
      this.readings[at].textContent = text;
    });
    this.readings.at(-1).previousSibling.textContent = run.finished && bytes !== null ? "at peak" : "memory";
  }

  paint() {
    const { player } = this, { hovered } = player;
    this.stage.draw(player.palette, player.view, hovered?.card === this ? hovered.cell : null);
    this.strip.draw();
  }
}
