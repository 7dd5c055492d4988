// Comforts only: every page can be read, and every form sent, without this.
"use strict";

const find = (selector, within = document) => within.querySelector(selector);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// The server writes times in the zone that the cookie names.
const shownZone = find("[data-zone]")?.dataset.zone;
const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const zoneCookie = `skyline_zone=${ownZone}`;
const hasCookie = () => document.cookie.split("; ").includes(zoneCookie);
if (shownZone && !hasCookie()) {
  document.cookie = `${zoneCookie}; path=/; max-age=31536000; samesite=lax`;
  if (hasCookie() && shownZone !== ownZone) location.reload();
}

// Reads out one column of a chart, or none.
function read(chart, column) {
  const output = find("output", chart);
  find(".read", chart)?.classList.remove("read");
  output.textContent = output.style.left = "";
  if (!column) return;
  // Taking the title away keeps the browser from showing it a second time.
  column.dataset.text ??= column.removeChild(column.firstChild).textContent;
  column.classList.add("read");
  output.textContent = column.dataset.text;
  const [whole, own] = [chart.getBoundingClientRect(), column.getBoundingClientRect()];
  const right = own.right - whole.left + 8;
  const left = own.left - whole.left - 8 - output.offsetWidth;
  output.style.left = `${right < whole.width / 2 ? right : Math.max(left, 0)}px`;
}

for (const chart of document.querySelectorAll(".chart")) {
  const [plot, columns] = [find("svg", chart), find(".columns", chart)];
  columns.addEventListener("pointerover", ({ target }) => read(chart, target));
  for (const event of ["mouseleave", "blur"]) plot.addEventListener(event, () => read(chart));
  addEventListener("resize", () => read(chart));
  plot.addEventListener("keydown", (event) => {
    const current = find(".read", chart);
    const next = {
      ArrowRight: current?.nextSibling ?? columns.firstChild,
      ArrowLeft: current?.previousSibling ?? columns.lastChild,
      Escape: null,
    }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    read(chart, next);
  });
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches("[data-copy]")) return;
  const text = button.previousSibling;
  getSelection().selectAllChildren(text);
  // There is no clipboard without TLS, except on loopback. Then it is at least selected.
  await navigator.clipboard?.writeText(text.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 2000);
});

// Parts that are slow to work out come after the page.
for (const part of document.querySelectorAll("[data-load]")) {
  fetch(part.dataset.load).then(async (reply) => {
    const page = parse(await reply.text());
    part.replaceWith(page.getElementById(part.id) ?? find("[role=alert]", page));
  }, () => {});
}

// Changes only what differs, so that the focus, scrolling and selected text stay.
function update(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    const selection = getSelection();
    const isSelected = !selection.isCollapsed && selection.containsNode(old, true);
    if (old.data !== fresh.data && !isSelected) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // Rows that have an id keep their elements when others come and go.
  const children = [...fresh.childNodes];
  const ids = new Set(children.map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  children.forEach((child, at) => {
    const here = old.childNodes[at];
    if (!here || (child.id && child.id !== here.id)) old.insertBefore(child, here ?? null);
    else update(here, child);
  });
  while (old.childNodes.length > children.length) old.lastChild.remove();
}

let shownAt = Date.now();
async function refresh() {
  const parts = document.querySelectorAll("[data-refresh]");
  if (!parts.length) return;
  if (!document.hidden && find("#follow")?.checked !== false) {
    let trouble = "The server does not answer.";
    try {
      // Without credentials in the address, which fetch refuses.
      const address = location.origin + location.pathname + location.search;
      const headers = { "X-Requested-With": "fetch" };
      const reply = await fetch(address, { headers, signal: AbortSignal.timeout(3000) });
      const page = parse(await reply.text());
      if (reply.status === 401) return showTrouble("Your token is no longer accepted.", "Sign in");
      trouble = reply.ok ? "" : (find("[role=alert]", page)?.textContent ?? trouble);
      for (const old of reply.ok ? parts : []) update(old, page.getElementById(old.id));
    } catch {
      // It timed out, or the connection failed.
    }
    if (!trouble) shownAt = Date.now();
    showTrouble(trouble);
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);

function showTrouble(trouble, remedy) {
  find("#stale")?.remove();
  if (!trouble) return;
  const age = Math.round((Date.now() - shownAt) / 1000);
  const since = new Date(shownAt).toLocaleTimeString();
  const line = notice(`${trouble} This page is from ${since}, ${age} seconds ago. `, "stale");
  const link = { href: location.pathname + location.search, textContent: remedy };
  if (remedy) line.append(Object.assign(document.createElement("a"), link));
  find("main").prepend(line);
}

function notice(textContent, id = "") {
  const properties = { id, textContent, className: "notice bad", role: "alert" };
  return Object.assign(document.createElement("p"), properties);
}

// Each file below a dropped entry with its path, which tells the parts of one log from another's.
async function filesOf(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) {
    return [[await new Promise((...ends) => entry.file(...ends)), entry.fullPath.slice(1)]];
  }
  const [reader, files] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const child of batch) files.push(await filesOf(child));
  }
  return files.flat();
}

// Files that are chosen during an upload wait their turn, and each turn adds to the results.
let uploads = Promise.resolve();
function upload(form, files) {
  if (!files.length) return;
  if (find("#progress").hidden) find("#result").replaceChildren();
  find("[type=file]", form).value = "";
  uploads = uploads.then(() => new Promise((done) => send(form, files, done)));
}

function send(form, files, done) {
  const line = find("#progress");
  const [bar, status] = [find("progress", line), find("span", line)];
  const [body, query, request] = [new FormData(), new URLSearchParams(), new XMLHttpRequest()];
  for (const [file, name] of files) body.append("log", file, name);
  for (const { dataset, value } of form.querySelectorAll("[data-name]")) {
    if (value.trim()) query.set(dataset.name, value.trim());
  }
  request.upload.onprogress = ({ loaded, total }) => {
    Object.assign(bar, { max: total, value: loaded });
    const mib = (bytes) => (bytes / 2 ** 20).toFixed(1);
    status.textContent = `Sent ${mib(loaded)} of ${mib(total)} MiB`;
  };
  request.upload.onload = () => {
    bar.removeAttribute("value");
    status.textContent = "Reading and storing…";
  };
  request.onloadend = () => {
    const reply = parse(request.responseText);
    const refusal = find("[role=alert]", reply) ?? notice("The upload broke off.");
    find("#result").append(...(find("#result", reply)?.children ?? [refusal]));
    line.hidden = true;
    done();
  };
  line.hidden = false;
  request.open("POST", `/import?${query}`);
  request.setRequestHeader("accept", "text/html");
  request.send(body);
}

const form = find("#upload");
if (form) {
  find("[type=file]", form).addEventListener("change", ({ target }) => {
    upload(form, [...target.files].map((file) => [file, file.name]));
  });
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      event.preventDefault();
      form.classList.toggle("over", name === "dragover");
    });
  }
  document.addEventListener("drop", async ({ dataTransfer }) => {
    const entries = [...dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    upload(form, (await Promise.all(entries.map(filesOf))).flat());
  });
}
