// The strip that charts a run's live memory over time, up to where the run ends.

class Strip {
  constructor(player, run, root) {
    Object.assign(this, { player, run, canvas: root.querySelector("canvas") });
    this.pen = new Pen(this.canvas);
    root.querySelector("span").textContent = run.memoryLabel;
    const scrub = (event) => {
      if (event.buttons !== 1) return;
      const box = root.getBoundingClientRect();
      root.setPointerCapture(event.pointerId);
      player.goTo(Math.round(((event.clientX - box.left) / box.width) * player.lastStep));
    };
    root.addEventListener("pointerdown", scrub);
    root.addEventListener("pointermove", scrub);
  }

  /** For each column of pixels, the most bytes held in any of its steps. */
  measure(width) {
    const { bytes } = this.run.steps, { lastStep } = this.player;
    return Array.from({ length: Math.round((width * this.run.end) / lastStep) }, (_, x) => {
      const [first, last] = [x, x + 1].map((at) => Math.round((at * lastStep) / width));
      return bytes.subarray(first, last + 1).reduce((most, each) => Math.max(most, each), 0);
    });
  }

  draw() {
    const { canvas, pen, player } = this, { look } = player;
    if (!fitPixels(canvas)) return;
    const { width, height } = canvas, base = Math.round(2 * devicePixelRatio);
    if (width !== this.width) Object.assign(this, { width, columns: this.measure(width) });
    const room = height - base - 13 * devicePixelRatio, played = (width * player.step) / player.lastStep;
    const ink = (share) => mix(look.background, look.muted, share);
    pen.context.clearRect(0, 0, width, height);
    this.columns.forEach((bytes, x) => {
      const tall = base + (bytes > 0 ? Math.ceil((room * bytes) / player.mostBytes) : 0);
      if (tall > base) {
        pen.fill(x, height - tall, 1, tall - base, ink(x < played ? 80 : 32));
        pen.fill(x, height - tall, 1, base / 2, ink(x < played ? 256 : 110));
      }
      if (player.runViews.length > 1) pen.fill(x, height - base, 1, base, x < played ? look.store : ink(110));
    });
  }
}
