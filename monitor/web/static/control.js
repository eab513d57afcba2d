// The operator's commands. Each one is explained, shown with the hosts that it touches, and confirmed before it is sent.
"use strict";

const HOURS = { "30 minutes": 0.5, "1 hour": 1, "2 hours": 2, "4 hours": 4, "8 hours": 8, "1 day": 24, "1 week": 168 };
const TYPING_MS = 200;

const field = (label, input) => el("label", label, input);
const hostsField = (value) => field("Hosts", el("input", { name: "hosts", value, required: "", placeholder: "web-1, db-*, team=shop or group=api" }));
const timeField = (label, name, time) =>
  field(label, el("input", { type: "datetime-local", name, value: time && clock.typed(time), required: time && "" }));
const choiceField = (label, name, choices) =>
  field(label, el("select", { name }, Object.entries(choices).map(([text, value]) => el("option", { value }, text))));

/** The selector of this name alone. */
const literally = (name) => name.replace(/[*?[,=\n]|^\s|\s$/g, "[$&]");

// For each button: its dialog's words and fields, and the command that they make.
const DIALOGS = {
  "This is normal": ({ host, id }) => ({
    words: "End this incident, and count the values that it reached as normal, so that its like does not page again.",
    command: () => ({ command: "accept", host: host ?? "", incident: id }),
  }),
  "This should have paged": ({ host, from, to }) => ({
    words: "Label this stretch as an incident, for evaluating and tuning. It changes no verdict.",
    fields: [timeField(`From (${clock.zone})`, "start", from), timeField("To", "end", Math.ceil(to / 60) * 60)],
    command: ({ start, end }) => ({ command: "missed", host, start: clock.read(start), end: clock.read(end) }),
  }),
  Maintenance: ({ hosts }) => ({
    words: "During the window these hosts do not page, and nothing is learned from them. Other windows stay in force.",
    fields: [hostsField(hosts), timeField(`Starting at (${clock.zone}), if not now`, "start"), choiceField("Lasting", "hours", HOURS)],
    command({ hosts, start, hours }) {
      const time = start ? clock.read(start) : source.now;
      return { command: "maintenance", hosts, start: time, end: time + hours * 3600 };
    },
  }),
  "Freeze learning": ({ hosts }) => ({
    words: "These hosts are still scored and still page, but what is normal for them stays as it is.",
    fields: [hostsField(hosts)],
    command: ({ hosts }) => ({ command: "freeze", hosts, frozen: true }),
  }),
  "Resume learning": ({ hosts }) => ({
    words: "These hosts learn from their normal samples again.",
    fields: [hostsField(hosts)],
    command: ({ hosts }) => ({ command: "freeze", hosts, frozen: false }),
  }),
  Reset: (subject) => ({
    words: "Forget all that was learned or marked as normal, and warm up again. Windows and freezes stay. This cannot be undone.",
    command: () => ({ command: "reset", ...subject }),
  }),
  Retire: (subject) => ({
    words: "Gone for good: end the incidents, and ignore the last samples. A host that comes back after a break is watched again.",
    command: () => ({ command: "retire", ...subject }),
  }),
  Undo: ({ id, command }) => ({ words: RULES[command].undone, command: () => ({ command: "undo", rule: id }) }),
};

const touched = ({ matches, names }) => (matches ? `${plural(matches, "host")} now: ${some(names, matches, 8)}` : "No host matches now");

function ask(title, subject) {
  const { words, fields, command } = DIALOGS[title](subject);
  const [preview, problem] = [el("p.preview", { role: "status" }), el("p.strange", { role: "alert" })];
  const note = title !== "Resume learning" && title !== "Undo" && field("Note, for whoever is on call next", el("input", { name: "note", maxlength: 500 }));
  const cancel = el("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  // The second click of a double click must not confirm what the first one opened.
  const confirm = el("button.primary", { disabled: "", onclick: (event) => event.detail < 2 }, "Confirm");
  const form = el("form", el("h2", title), el("p", words), fields, note, preview, problem, el(".actions", cancel, confirm));
  const dialog = el("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  const values = () => Object.fromEntries(new FormData(form));
  let shown, timer;

  async function show() {
    const asked = (shown = form.checkValidity() && command(values()));
    const answer = asked && (await source.post("preview", asked).catch((error) => ({ error })));
    if (!asked || asked !== shown) return;
    patch(preview, !answer.error && [touched(answer), answer.command === "maintenance" && `, ${clock.between(answer)}`]);
    patch(problem, answer.error?.message);
    shown.id = answer.id; // so that sending it again after a lost answer makes no second rule
    confirm.disabled = !!answer.error;
  }
  form.oninput = ({ target }) => {
    if (target.name === "note") return;
    [shown, confirm.disabled] = [null, true];
    patch(preview);
    clearTimeout(timer);
    timer = setTimeout(show, TYPING_MS);
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await source.post("commands", { ...shown, note: values().note });
      dialog.close();
      const toast = el(".toast", { role: "status", onanimationend: () => toast.remove() }, `Sent: ${title.toLowerCase()}`);
      document.body.append(toast);
    } catch (error) {
      problem.textContent = `Not sent: ${error.message}`;
      confirm.disabled = !shown;
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  show();
}

/** `subject` may be a function, which is asked at the click. */
function action(title, subject) {
  const onclick = (event) => event.detail < 2 && ask(title, subject instanceof Function ? subject() : subject);
  return el("button", { "data-key": title, onclick }, title);
}

function hostActions({ name, frozen }) {
  const hosts = literally(name);
  return [
    action("Maintenance", { hosts }),
    action(frozen ? "Resume learning" : "Freeze learning", { hosts }),
    action("Reset", { host: name }),
    action("Retire", { host: name }),
  ];
}

function groupActions({ name }) {
  const hosts = /[\s,]/.test(name) ? `group="${name}"` : `group=${name}`;
  return ["Maintenance", "Freeze learning", "Reset", "Retire"].map((title) => action(title, { hosts }));
}

function incidentActions({ id, host, kind, check, reason, summary }) {
  const learnable = host == null ? !["feed", "capacity"].includes(check) && !summary.endsWith(": silence") : ["anomaly", "trend"].includes(kind);
  return learnable && reason !== "accepted" && action("This is normal", { host, id });
}

const missedAction = (host, inspector) => action("This should have paged", () => ({ host, ...inspector.selection }));
