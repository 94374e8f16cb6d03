// A run's part of the page: its name, running counts, stage and memory strip.

const ZOOM_STEP = 1.5;
/** What a stage shows, if not the name of a Func to show with its neighbours. */
const OVERVIEW = Symbol(), WHOLE = Symbol();

class RunView {
  constructor(player, run) {
    Object.assign(this, { player, run });
    const root = (this.root = fromTemplate("run"));
    Object.assign(root.querySelector("h2"), { textContent: run.name, title: run.caption });
    root.querySelector(".incomplete").textContent = run.incomplete && `Incomplete. ${run.incomplete}`;
    this.stage = new Stage(run, root.querySelector(".stage canvas"));
    this.stage.canvas.ariaLabel = `The cells of ${run.name}. Press Enter to select one, and move it with the arrows.`;
    this.stage.canvas.addEventListener("focus", () => player.focusOn(this));
    this.strip = new Strip(player, run, root.querySelector(".strip"));
    this.threads = new ThreadGrids(run, root.querySelector(".threads"));
    listenToPointers(player, this);
    const [scope, ...zooms] = root.querySelectorAll(".scope, .zoom button");
    this.scopeButton = Object.assign(scope, { onclick: () => player.setScope(player.scope === OVERVIEW ? WHOLE : OVERVIEW) });
    [0, 1 / ZOOM_STEP, ZOOM_STEP].forEach((factor, at) => (zooms[at].onclick = () => this.zoomBy(factor)));

    this.readings = run.counters.map(({ ink, final_text: finalText, texts }) => {
      const label = element("dt"), reading = element("dd");
      const widest = Object.values(texts).reduce((most, text) => Math.max(most, text.length), finalText.length);
      reading.style.cssText = `min-width: ${widest}ch; color: var(--${ink}-ink)`;
      root.querySelector(".counters").append(element("div", { className: ink }, label, reading));
      return { label, reading };
    });
  }

  /** Each counter's text and label at the playhead. */
  counts() {
    const { counters, finished, step } = this.run;
    return counters.map(({ label, short_label: finalLabel, final_text: finalText, values, texts }) =>
      finished || !values ? [finalText, finished ? finalLabel : label] : [texts[values[step]] ?? spellCount(values[step]), label]);
  }

  /** Towards the selected cell, if there is one. */
  zoomBy(factor) {
    const { camera } = this.stage, cell = this.run.selection?.cell;
    const [x, y, width, height] = camera.shows(cell) ? camera.cellRect(cell) : [0, 0, camera.width, camera.height];
    camera.zoomBy(factor, x + width / 2, y + height / 2);
    this.player.redraw();
  }

  /** Show a Func if it is not on the stage. */
  open(func) {
    this.arrange();
    if (!this.stage.camera.boxes.has(func)) this.player.setScope(this.run.funcs[func].name);
    this.arrange();
  }

  zoomTo(func) {
    this.open(func);
    this.player.chosen = this.run.funcs[func].name;
    this.stage.camera.zoomTo(func);
    this.stage.canvas.scrollIntoView({ block: "nearest" });
    this.player.redraw();
  }

  /** Give the stage the diagram that suits its size and the reader's choice. */
  arrange() {
    const { run, player: { scope, look }, stage: { canvas, camera } } = this;
    const chosen = scope === WHOLE ? [run.whole] : run.neighbourhoods[run.funcs.findIndex(({ name }) => name === scope)];
    const visible = fitPixels(canvas);
    camera.arrange(chosen ?? run.overviews, canvas.width, canvas.height, look);
    return visible;
  }

  draw() {
    const { scopeButton, player: { scope }, run: { whole }, stage: { camera } } = this;
    this.counts().forEach(([text, label], at) => {
      this.readings[at].reading.textContent = text;
      this.readings[at].label.textContent = label;
    });
    scopeButton.hidden = scope === OVERVIEW && !camera.diagram?.hidden;
    scopeButton.textContent = scope === OVERVIEW ? `All ${whole.boxes.length} Funcs` : "Overview";
  }

  paint() {
    const { look, view, hovered } = this.player;
    if (this.arrange()) this.stage.draw(look, view, hovered?.runView === this ? hovered : {});
    this.strip.draw();
    this.threads.draw(look);
  }
}
