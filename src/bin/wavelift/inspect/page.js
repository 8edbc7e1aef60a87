for (const section of document.querySelectorAll("section")) {
  const linesAt = new Map();
  for (const line of section.querySelectorAll("[data-pc]")) {
    if (!linesAt.has(line.dataset.pc)) linesAt.set(line.dataset.pc, []);
    linesAt.get(line.dataset.pc).push(line);
  }
  let lit = [];
  let held = false;

  function light(pointed) {
    const lines = linesAt.get(pointed.dataset.pc) ?? [];
    if (lines === lit) return;
    for (const line of lit) line.classList.remove("lit");
    lit = lines;
    for (const line of lit) line.classList.add("lit");
    for (const column of section.querySelectorAll(".lines")) {
      const own = lit.filter((line) => line.parentElement === column);
      const isShown = (line) =>
        line.offsetTop >= column.scrollTop &&
        line.offsetTop + line.offsetHeight <= column.scrollTop + column.clientHeight;
      if (own.length > 0 && column !== pointed.parentElement && !own.some(isShown)) {
        column.scrollTop = own[0].offsetTop - column.clientHeight / 3;
      }
    }
  }

  section.addEventListener("mouseover", (event) => held || light(event.target));
  section.addEventListener("click", (event) => {
    held = "pc" in event.target.dataset && !(held && lit.includes(event.target));
    light(event.target);
  });
}
