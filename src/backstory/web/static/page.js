// Every page works without this script. It adds search as you type, citations that open in
// place, and a few keys. The only HTML that it inserts is what the server rendered.

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

async function fill(element, url, signal) {
  try {
    const response = await fetch(url, { signal, redirect: "error" });
    const html = await response.text();
    if (response.ok) element.innerHTML = html;
    else {
      const page = new DOMParser().parseFromString(html, "text/html");
      element.textContent = (one("[role=alert]", page) ?? page.body).textContent;
    }
  } catch {
    if (!signal?.aborted) element.textContent = "There was no answer. Reload the page.";
  }
}

// Search as you type

const filledIn = (form) => [...new FormData(form)].filter(([, value]) => value);

for (const form of all("form[data-live]")) {
  const hits = document.getElementById(form.dataset.live);
  let timer, running;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(async () => {
      running?.abort();
      running = new AbortController();
      const url = `${form.action}?${new URLSearchParams(filledIn(form))}`;
      history.replaceState(null, "", url);
      await fill(hits, `${url}&typing=true`, running.signal);
      one("#tally").textContent = one("[data-tally], .problem", hits)?.textContent ?? "";
    }, 150);
  });
  // Coming back, the hit that was opened has the focus. `autofocus` would scroll away from it.
  hits.addEventListener("click", ({ target }) => {
    history.replaceState({ hit: target.closest(".hits > li")?.id }, "");
  });
  const hit = history.state?.hit ?? location.hash.slice(1);
  const start = document.getElementById(hit)?.querySelector(".title") ?? form.elements.q;
  start.focus({ preventScroll: true });
}

// A turn may be many screens long, so go on to where most of the searched words stand together.

addEventListener("load", () => {
  if (one("[data-live]") || performance.getEntriesByType("navigation")[0].type !== "navigate") return;
  const marks = all("mark", one(":target") ?? document).map((mark) => {
    return { mark, top: mark.getBoundingClientRect().top, word: mark.textContent.toLowerCase() };
  });
  const beside = ({ top }, at) => {
    const near = marks.slice(at, at + 30).filter((other) => other.top < top + 80);
    return new Set(near.map(({ word }) => word)).size;
  };
  const counts = marks.map(beside);
  marks[counts.indexOf(Math.max(...counts))]?.mark.scrollIntoView({ block: "center" });
});

// Forms

one(".switcher")?.addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  const form = one("[data-carried]");
  if (!link || !form) return;
  const query = new URLSearchParams(filledIn(form).filter(([name]) => name !== "bank"));
  const project = new URLSearchParams(link.search).get("project");
  if (project) query.set("project", project);
  else query.delete("project");
  link.search = query;
});

// A button that changes one memory of a long list comes back to the same place in it.
addEventListener("submit", ({ target }) => {
  if (one("[name=id]", target)) sessionStorage.setItem("scrolled", scrollY);
});
if (one(".notice[role=status]") && sessionStorage.scrolled) scrollTo(0, sessionStorage.scrolled);
sessionStorage.removeItem("scrolled");

one(".choice textarea")?.addEventListener("input", () => (one("#new").checked = true));
one(".problem")?.scrollIntoView({ block: "center" });

// Citations

const words = (element) => element.textContent.toLowerCase().match(/[\p{L}\p{N}]{3,}/gu) ?? [];

// A quotation drops markup and joins lists, so its place is found by the words that they share.
function showQuoted(peek, line) {
  const quoted = new Set(words(line));
  const shared = (block) => new Set(words(block).filter((word) => quoted.has(word))).size;
  const blocks = all(".prose :is(p, li, tr, pre)", peek);
  const [best] = blocks.sort((a, b) => shared(b) - shared(a));
  if (blocks.length < 2 || shared(best) < 3) return;
  best.classList.add("quoted");
  const prose = one(".prose", peek);
  prose.scrollTop = best.getBoundingClientRect().top - prose.getBoundingClientRect().top - 48;
}

let opened;

function closePeek() {
  opened?.peek.remove();
  opened?.cite.setAttribute("aria-expanded", "false");
  opened = undefined;
}

async function togglePeek(cite) {
  const wasOpen = opened?.cite === cite;
  closePeek();
  if (wasOpen) return;
  const peek = Object.assign(document.createElement("aside"), { className: "peek" });
  opened = { cite, peek };
  await fill(peek, cite.dataset.peek);
  if (opened?.peek !== peek) return;
  const line = cite.closest("li, p, td") ?? cite.parentElement;
  const before = line.cloneNode(true);
  if (line.matches("p")) line.after(peek);
  else line.append(peek);
  cite.setAttribute("aria-expanded", "true");
  showQuoted(peek, before);
  peek.scrollIntoView({ block: "nearest" });
}

document.addEventListener("click", (event) => {
  for (const menu of all(".menu[open]")) menu.open = menu.contains(event.target);
  const link = event.target.closest("a");
  if (!link || event.metaKey || event.ctrlKey || event.shiftKey) return;
  if (link.dataset.peek && !link.closest(".peek")) {
    event.preventDefault();
    togglePeek(link);
  } else if (link.closest("[data-unsaved]")) link.target = "_blank";
});

// A model can take a while, and a second press would pay for it twice.

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => all("form").forEach((form) => (form.ariaBusy = null)));

// Keys

document.addEventListener("keydown", (event) => {
  if (event.metaKey || event.ctrlKey || event.altKey) return;
  const search = one("[data-live] [name=q]");
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = search ? [search, ...all(".hits .title")] : [];
  if (event.key === "Escape") {
    const menu = one(".menu[open]");
    (menu ? one("summary", menu) : opened?.cite)?.focus();
    if (menu) menu.open = false;
    else closePeek();
  } else if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    if (search) search.select();
    else one("[aria-keyshortcuts='/']")?.click();
  } else if (step && stops.includes(event.target)) {
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  }
});

// At phone width the pages are one row, which may have scrolled the present one out of sight.
one(".side nav")?.scrollTo((one(".side nav [aria-current]")?.offsetLeft ?? 0) - 120, 0);
