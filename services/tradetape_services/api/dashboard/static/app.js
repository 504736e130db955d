// What every page gets from script. Each page also works without it.

import { coalesced, fetchPage, patch, refreshMain, setConnected } from "./page.js";

document.documentElement.classList.add("scripted");

const POLL_MS = 2000;
const TYPING_MS = 250;
const refresh = coalesced(refreshMain);
const queryOf = (form) => new URLSearchParams([...new FormData(form)].filter(([name, value]) => value && name !== "csrf"));

function debounced(work) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, TYPING_MS);
  };
}

// Something on the page is still moving.
setInterval(() => !document.hidden && document.querySelector("[data-poll]") && refresh(), POLL_MS);

// Filters apply as they change, and stay in the address.
for (const form of document.querySelectorAll("form[data-filters]")) {
  let shown = location.search;
  const apply = () => {
    const address = `${location.pathname}?${queryOf(form)}`.replace(/\?$/, "");
    if (address !== location.pathname + location.search) history.pushState(null, "", address);
    // What was typed there comes back as a ticked box.
    for (const field of form.querySelectorAll("[data-once]")) field.value = "";
    shown = location.search;
    refresh();
  };
  form.addEventListener("change", apply);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    apply();
  });
  addEventListener("popstate", () => location.search !== shown && location.reload());
}

for (const form of document.querySelectorAll("form[data-estimate]")) {
  // A grid's preview may fetch prices, so it is posted, and waits until a field is finished.
  const isCommand = form.dataset.estimate === "post";
  const estimate = coalesced(async () => {
    if (isCommand && !form.checkValidity()) return;
    const body = new URLSearchParams([...new FormData(form), ["preview", "1"]]);
    const page = await (isCommand ? fetchPage(form.action, { method: "POST", body }) : fetchPage(`?${queryOf(form)}`));
    const fresh = page.getElementById("estimate");
    if (fresh) patch(document.getElementById("estimate"), fresh);
    setConnected(true);
  });
  form.addEventListener(isCommand ? "change" : "input", debounced(estimate));
}

const openMenus = () => document.querySelectorAll("details.facet[open]");
document.addEventListener("click", ({ target }) => openMenus().forEach((menu) => (menu.open = menu.contains(target))));
document.addEventListener(
  "toggle",
  ({ target }) => {
    const menu = target.querySelector(":scope > .menu");
    menu?.classList.toggle("right", target.getBoundingClientRect().left + menu.offsetWidth > innerWidth - 16);
  },
  true,
);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    for (const menu of openMenus()) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  }
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
