// The bar at the top, and which page is below it.
import { may, seesAll, session, signIn, signOut, storedToken } from "./api.js";
import { fill, h } from "./dom.js";
import { clip, updateMoments } from "./format.js";
import { faultsPage } from "./pages/faults.js";
import { instancePage } from "./pages/instance.js";
import { logsPage } from "./pages/logs.js";
import { nodesPage } from "./pages/nodes.js";
import { overviewPage } from "./pages/overview.js";
import { queuesPage } from "./pages/queues.js";
import { searchPage } from "./pages/search.js";
import { sendPage } from "./pages/send.js";
import { signInPage } from "./pages/sign_in.js";
import { treePage } from "./pages/tree.js";
import { versionsPage } from "./pages/versions.js";
import { address, currentRoute } from "./route.js";
import { button, empty, heading } from "./widgets.js";

const THEME = "stemma.theme";

// A page is a function of { subject, options, signal }. The signal aborts when the page is left.
const PAGES = [
  { name: "", title: "Overview", build: overviewPage },
  { name: "tree", title: "Tree", build: treePage },
  { name: "search", title: "Search", build: searchPage },
  { name: "versions", title: "Versions", build: versionsPage, allowed: seesAll },
  { name: "queues", title: "Queues", build: queuesPage },
  { name: "nodes", title: "Nodes", build: nodesPage, allowed: seesAll },
  { name: "faults", title: "Faults", build: faultsPage },
  { name: "logs", title: "Logs", build: logsPage },
  { name: "send", title: "Send", build: sendPage },
  { name: "instance", title: "Instance", build: instancePage, under: "tree" },
];

const bar = document.getElementById("bar");
const main = document.getElementById("page");
let leaving = new AbortController();
let shownPage;

const isAllowed = (page) => page.allowed?.() ?? true;

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem(THEME, root.dataset.theme);
}

function drawBar(current) {
  const link = ({ name, title }) => {
    const label = name === "send" && !may("message") ? "Query" : title;
    return h("a", { href: address(name), "aria-current": name === (current?.under ?? current?.name) && "page" }, label);
  };
  fill(
    bar,
    button("Skip to the page", () => main.focus(), "skip"),
    h("a.brand", { href: address(""), "data-key": "brand" }, h("img", { src: "portal/icon.svg", alt: "" }), "Stemma"),
    h("nav", { "aria-label": "Pages" }, PAGES.filter((page) => !page.under && isAllowed(page)).map(link)),
    h(
      "div.tools",
      h("span.chip", { title: "What this token may do" }, session.role, !seesAll() && ` on ${clip(session.path, 40)}`),
      h("button.quiet.theme", { type: "button", onclick: switchTheme, "aria-label": "Switch between light and dark" }),
      button("Sign out", () => askForToken(), "quiet"),
    ),
  );
}

function leave() {
  leaving.abort();
  leaving = new AbortController();
}

function showPage() {
  if (!session.role) return;
  leave();
  const route = currentRoute();
  const page = PAGES.find(({ name }) => name === route.page);
  const place = route.page + route.subject;
  const focusedField = place === shownPage && document.activeElement.name;
  document.title = [clip(route.subject), page?.title, "Stemma"].filter(Boolean).join(" · ");
  drawBar(page);
  if (page && isAllowed(page)) fill(main, page.build({ ...route, signal: leaving.signal }));
  else
    fill(main, heading("No such page"), empty(page ? `This token is only for ${session.path}.` : "Choose one above."));
  const target = focusedField ? main.querySelector(`[name=${focusedField}]`) : main.querySelector("[autofocus]");
  (target ?? main).focus({ preventScroll: true });
  if (target?.type === "search") target.setSelectionRange(target.value.length, target.value.length);
  if (!focusedField) scrollTo(0, 0);
  shownPage = place;
}

function showSignIn(trouble) {
  leave();
  fill(bar);
  document.title = "Sign in · Stemma";
  document.querySelector("dialog")?.close();
  fill(main, signInPage(trouble, showPage));
  main.querySelector("input").focus();
}

function askForToken(trouble) {
  signOut();
  showSignIn(trouble);
}

function onKey(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !session.role) return;
  if (event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  if (currentRoute().page === "search") main.querySelector("input").focus();
  else location.hash = address("search");
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
addEventListener("hashchange", showPage);
addEventListener("keydown", onKey);
setInterval(updateMoments, 1000);
session.addEventListener("refused", () => session.role && askForToken("The token is no longer valid."));
session.addEventListener("reach", ({ detail }) => {
  document.getElementById("offline").hidden = detail;
});

const token = storedToken();
if (token) signIn(token).then(showPage, (error) => (error.status === 401 ? askForToken : showSignIn)(error.message));
else showSignIn();
