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

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const text = button.previousSibling;
    getSelection().selectAllChildren(text);
    // There is no clipboard without TLS, except on loopback. Then it is at least selected.
    await navigator.clipboard?.writeText(text.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

// Replaces the part that asks for it, and keeps the focus and scrolling within it.
async function refresh() {
  const old = find("[data-refresh]");
  if (!old) return;
  if (!document.hidden && find("#follow")?.checked !== false) {
    const html = await fetch(location.href).then((reply) => reply.text(), () => "");
    const fresh = parse(html).getElementById(old.id);
    find("#stale")?.remove();
    if (fresh) {
      const stops = (part) => [...part.querySelectorAll("a, [tabindex]")];
      const states = stops(old).map((stop) => [stop === document.activeElement, stop.scrollLeft]);
      old.replaceWith(fresh);
      stops(fresh).slice(0, states.length).forEach((stop, at) => {
        if (states[at][0]) stop.focus({ preventScroll: true });
        stop.scrollLeft = states[at][1];
      });
    } else {
      old.before(notice("The server does not answer, so this may be out of date.", "stale"));
    }
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);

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

function upload(form, files) {
  const line = find("#progress");
  const [bar, status] = [find("progress", line), find("span", line)];
  if (!files.length || !line.hidden) return;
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
    find("#result").replaceChildren(...(find("#result", reply)?.children ?? [refusal]));
    find("[type=file]", form).value = "";
    line.hidden = true;
  };
  line.hidden = false;
  find("#result").replaceChildren();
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
