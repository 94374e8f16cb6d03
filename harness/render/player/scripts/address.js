// Keeps the step, view and selected cell in the address, so that a link opens at that moment.

const ADDRESS_DELAY = 150;

class Address {
  constructor(player) {
    this.player = player;
    addEventListener("hashchange", () => this.read());
  }

  /** Returns whether it names a step. Whatever makes no sense is ignored. */
  read(text = location.hash.slice(1)) {
    const { player } = this, fields = new URLSearchParams(text);
    const step = Number.parseInt(fields.get("step"), 10);
    const runView = player.runViews.find(({ run }) => run.name === fields.get("run")) ?? player.runViews[0];
    const [, name, point, tupleElement = 0] = /^(.*)\(([-\d, ]*)\)(?:\[(\d+)\])?$/s.exec(fields.get("cell") ?? "") ?? [];
    const wanted = { name, point: point ? point.split(",").map(Number) : [], tupleElement: Number(tupleElement) };
    if (!Number.isNaN(step)) player.goTo(step);
    player.setView(fields.get("view"));
    player.setScope(fields.get("func") ?? (fields.get("show") === "all" ? WHOLE : OVERVIEW));
    player.select(runView, runView.run.cellAt(wanted), fields.has("store") ? fields.get("store") - 1 : null);
    return !Number.isNaN(step);
  }

  /** After a pause, since browsers limit how often the address may change. */
  writeSoon() {
    clearTimeout(this.timer);
    if (!EMBEDDED && !this.player.transport.playing) this.timer = setTimeout(() => this.write(), ADDRESS_DELAY);
  }

  write() {
    const text = this.text();
    if (location.hash !== `#${text}`) history.replaceState(null, "", `#${text}`);
  }

  text() {
    const { step, view, firstView, scope, runView: { run }, runViews } = this.player, fields = { step };
    if (view.name !== firstView) fields.view = view.name;
    if (scope === WHOLE) fields.show = "all";
    else if (scope !== OVERVIEW) fields.func = scope;
    if (run.selection) {
      const { name, point, tupleElement } = run.addressOf(run.selection.cell);
      if (runViews.length > 1) fields.run = run.name;
      fields.cell = `${name}(${point})${tupleElement ? `[${tupleElement}]` : ""}`;
      if (run.selection.store !== null) fields.store = run.selection.store + 1;
    }
    return String(new URLSearchParams(fields)).replace(/%(28|29|2C)/g, decodeURIComponent);
  }
}
