// The tab of a GPU schedule: its kernels, and what a warp's costliest access asks of memory.

const BANKS = 32, WORD_BYTES = 4, SECTOR_BYTES = 32;

function describeWarps({ header, kernels, funcs }) {
  const figures = (cells) => cells.map((text, at) => `${header[at + 1]} ${text}`.replaceAll(" ", "\u00a0")).join(" · ");
  const entry = (name, words, ...more) =>
    element("div", { className: "warps" }, element("p", {}, element("code", {}, name), ` ${words}`), ...more);
  const access = ([name, gpu]) => {
    if (!gpu.worst_access) return entry(name, gpu.memory === "register" ? "is in registers." : `is in ${gpu.memory} memory.`);
    return entry(name, ...(gpu.memory === "shared" ? drawBanks(gpu) : drawSectors(gpu)));
  };
  const shared = ([, { memory }]) => memory === "shared";
  return [
    element("h3", {}, "The costliest access by a warp of 32 threads"),
    ...funcs.filter(shared).map(access), ...funcs.filter((each) => !shared(each)).map(access),
    element("p", { className: "warps quiet" }, "A mark is a word that is asked for, a box a sector of 32 bytes, and a column one of the 32 banks."),
    element("h3", {}, "Kernels"),
    ...kernels.map(([name, ...cells]) => entry(name, figures(cells))),
  ];
}

/** The distinct words that some addresses lie in. */
const wordsAt = (addresses) => [...new Set(addresses.map((address) => Math.floor(address / WORD_BYTES)))];

/** A column for each bank, with a square for each word that is asked of it. */
function drawBanks({ worst_access: addresses, bank_conflict_ways: ways }) {
  const words = wordsAt(addresses), picture = element("div", { className: "banks", role: "img" });
  for (let bank = 0; bank < BANKS; bank++) {
    const asked = words.filter((word) => word % BANKS === bank);
    picture.append(element("span", { title: `Bank ${bank}: ${plural(asked.length, "word")}` }, ...asked.map(() => element("i"))));
  }
  const verdict = ways > 1 ? `${ways} bank ways: one bank is asked for ${ways} words, and gives one at a time` : "1 bank way, so no conflict";
  picture.ariaLabel = verdict;
  return [`is in shared memory. ${verdict}.`, picture];
}

/** A box for each sector, with the words that are used filled in. */
function drawSectors({ worst_access: addresses, sectors_per_load: load, sectors_per_store: store }) {
  const sectors = new Map(), perSector = SECTOR_BYTES / WORD_BYTES;
  for (const word of wordsAt(addresses)) {
    const sector = Math.floor(word / perSector);
    if (!sectors.has(sector)) sectors.set(sector, element("span"));
    sectors.get(sector).append(element("i", { style: `grid-column: ${1 + word - sector * perSector}` }));
  }
  const means = Object.entries({ load, store }).flatMap(([kind, mean]) => (mean === null ? [] : `${Number(mean.toPrecision(3))} sectors per ${kind}`));
  const picture = element("div", { className: "sectors", role: "img", ariaLabel: plural(sectors.size, "sector") }, ...sectors.values());
  return [`is in global memory: ${means.join(", ")}.`, picture];
}
