// Holds what the reader has chosen, and redraws the page when any of it changes.

const GLOWS_PER_SECOND = 20;

class Player {
  constructor({ runs, lastStep, seconds, view, views, themes }) {
    Object.assign(this, { lastStep, seconds, views, themes, firstView: view });
    this.step = lastStep;
    this.hovered = null;
    this.steering = false; // The arrow keys move the selected cell, and not the playhead.
    this.mostBytes = Math.max(...runs.map((run) => run.mostBytes), 1);
    this.cards = runs.map((run) => new RunView(this, new Run(run)));
    this.card = this.cards[0];
    byId("runs").append(...this.cards.map((card) => card.root));
    if (runs.length === 1) {
      byId("caption").textContent = runs[0].caption;
      byId("timeline").prepend(this.card.root.querySelector(".strip"));
    }
    this.transport = new Transport(this);
    this.address = new Address(this);
    this.parts = [new Legend(this), new CodeTabs(this), new Readout(this), this.transport, ...this.cards];

    const dark = matchMedia("(prefers-color-scheme: dark)");
    dark.onchange = () => this.setTheme(dark.matches ? "dark" : "light");
    dark.onchange();
    byId("theme").onclick = () => this.switchTheme();
    byId("help").onclick = () => byId("keys").showModal();
    const resizes = new ResizeObserver(() => this.redraw());
    for (const card of this.cards) resizes.observe(card.stage.canvas);
    listenToKeys(this);

    const still = EMBEDDED || matchMedia("(prefers-reduced-motion: reduce)").matches;
    if (!this.address.read() && !still) this.transport.toggle();
    // The parts around the stage take their room before its first frame.
    for (const { run } of this.cards) run.seek(this.step, 1);
    for (const part of this.parts) part.draw();
  }

  goTo(step) {
    this.transport.playing = false;
    this.step = clamp(step, 0, this.lastStep);
    this.redraw();
  }

  setView(name) {
    const named = (wanted) => this.views.find((view) => view.name === wanted);
    this.view = named(name) ?? named(this.firstView);
    this.redraw();
  }

  setTheme(name) {
    document.documentElement.dataset.theme = name;
    this.palette = paletteOf(this.themes[name]);
    this.redraw();
  }

  switchTheme() {
    this.setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  }

  /** The run that the code, the read-out and the keys are about. */
  focusOn(card) {
    this.card = card;
    this.redraw();
  }

  hover(card, cell) {
    if (cell === (this.hovered?.cell ?? null)) return;
    this.hovered = cell === null ? null : { card, cell };
    this.redraw();
  }

  /** The other runs of a comparison select the same point. */
  select(card, cell, store = null) {
    const address = cell === null ? null : card.run.addressOf(cell);
    for (const { run } of this.cards) {
      if (run === card.run) run.select(cell, store);
      else run.select(address && run.cellAt(address));
    }
    this.focusOn(card);
  }

  redraw() {
    this.frame ??= requestAnimationFrame((time) => this.draw(time));
  }

  draw(time) {
    const { transport } = this;
    if (transport.playing) transport.advance(time);
    for (const { run } of this.cards) {
      const storesPerSecond = (transport.stepsPerSecond * run.steps.storeStops.length) / run.end;
      const stride = transport.playing ? Math.max(Math.round(storesPerSecond / GLOWS_PER_SECOND), 1) : 1;
      run.seek(this.step, stride);
    }
    // Canvases ask for their size, which is free only until some text changes.
    for (const card of this.cards) card.paint();
    for (const part of this.parts) part.draw();
    this.address.writeSoon();
    this.frame = null;
    if (transport.playing) this.redraw();
  }
}

async function start() {
  try {
    const player = new Player(await readData());
    await new Promise(requestAnimationFrame);
    window.player = player;
    document.documentElement.dataset.ready = "";
  } catch (error) {
    byId("cell").textContent = `The player cannot start. The file may be cut short, or the browser too old. ${error}`;
    throw error;
  }
}
