// What all parts of the page share. Strings from the report only ever become text nodes.
"use strict";

const report = JSON.parse(document.getElementById("report-data").textContent);
const titles = JSON.parse(document.getElementById("title-data").textContent);
const excerpts = JSON.parse(document.getElementById("excerpt-data").textContent);

// Red is kept for culprits. These read on both backgrounds, and under white text.
const CULPRIT_COLOUR = "#d92d20";
const OTHER_COLOUR = "#7b8494";
const COLOURS = ["#3a78c9", "#1f9484", "#8a63c9", "#a8801a", "#2b8fb3", "#5f8f2f", "#5b66b8"];

function fill(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children.flat(2).filter((child) => child || child === 0));
    return node;
}

// html("td.place", {title: "..."}, child, ...); the attributes may be left out.
function html(selector, ...rest) {
    const [tag, ...classes] = selector.split(".");
    const node = document.createElement(tag);
    node.classList.add(...classes.filter(Boolean));
    return fill(node, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

function svg(tag, attributes, ...children) {
    return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function table(titles, rows) {
    const cell = (value) => (value?.tagName === "TD" ? value : html("td", value));
    return html("div.scroll", html("table",
        html("thead", html("tr", titles.map((title) => html("th", title)))),
        html("tbody", rows.map((row) => html("tr", row.map(cell))))));
}

// A table whose rows past `most` are built only when asked for.
function longTable(titles, items, rowOf, most) {
    const holder = html("div", table(titles, items.slice(0, most).map(rowOf)));
    if (items.length > most) {
        const button = html("button", `Show all ${number(items.length)}`);
        button.onclick = () => holder.replaceChildren(table(titles, items.map(rowOf)));
        holder.append(button);
    }
    return holder;
}

const number = (value) => value.toLocaleString("en-US");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

function size(bytes) {
    const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5);
    if (power === 0) return plural(bytes, "byte");
    return `${Number((bytes / 1024 ** power).toFixed(1))} ${"KMGTP"[power - 1]}iB`;
}

const exactSize = (bytes) => (bytes < 1024 ? size(bytes) : `${bytes} bytes (${size(bytes)})`);

function duration(ms) {
    const seconds = Math.floor(ms / 1000);
    const pair = (amount, large, small) =>
        `${Math.floor(amount / 60)} ${large}` + (amount % 60 ? ` ${amount % 60} ${small}` : "");
    if (seconds < 10) return `${Math.floor(ms / 100) / 10} s`;
    if (seconds < 60) return `${seconds} s`;
    return seconds < 3600 ? pair(seconds, "min", "s") : pair(Math.floor(seconds / 60), "h", "min");
}

// "0-1,3" as [[0, 1], [3, 3]].
function spans(ranks) {
    return ranks === "" ? [] : ranks.split(",").map((span) => {
        const [first, last = first] = span.split("-").map(Number);
        return [first, last];
    });
}

function eachRank(ranks, visit) {
    for (const [first, last] of spans(ranks)) {
        for (let rank = first; rank <= last; rank++) visit(rank);
    }
}

const rankCount = (ranks) => spans(ranks).reduce((sum, [first, last]) => sum + last - first + 1, 0);

function rankPhrase(ranks) {
    const count = rankCount(ranks);
    const parts = ranks.split(",", 6);
    if (count <= 1) return count ? `rank ${ranks}` : "no rank";
    if (parts.length <= 5 && ranks.length <= 17) return `ranks ${ranks}`;
    return `${number(count)} ranks: ${parts.slice(0, 2).join(",")}${parts.length > 2 ? ",…" : ""}`;
}

const isGrave = (finding) => finding.severity === "error" && !finding.resolved;

const culprits = new Set();
for (const finding of report.findings.filter(isGrave)) {
    eachRank(finding.culprits, (rank) => culprits.add(rank));
}

function areAllCulprits(ranks) {
    let all = ranks !== "";
    eachRank(ranks, (rank) => (all &&= culprits.has(rank)));
    return all;
}

function rankChip(ranks, blamed = areAllCulprits(ranks)) {
    const title = ranks.length > 2000 ? `${ranks.slice(0, 2000)}…` : ranks;
    return html(blamed ? "span.chip.culprit" : "span.chip", { title }, rankPhrase(ranks));
}

function placeText(code) {
    if (code.where) return code.where;
    if (code.file) return `${baseName(code.file)}:${code.line}`;
    return code.module ? `${baseName(code.module)}+${code.offset}` : "";
}

// Pointing at a place shows its file and its callers.
function place(code) {
    const callers = (code.callers ?? []).map((frame) => `from ${frame.function ?? ""} ${placeText(frame)}`);
    return html("span.place", { title: [code.file ?? code.module ?? "", ...callers].join("\n") },
        placeText(code));
}

const functionName = (code) => code.function && html("code", { title: code.function }, code.function);
const hint = (text) => html("p.hint", text);

const isBlamed = (group) => group.culprit && culprits.size > 0;

// The largest groups get the colours, and the rest share grey.
const groupColours = new Map(report.groups
    .filter((group) => !isBlamed(group))
    .map((group) => [group, rankCount(group.ranks)])
    .sort((a, b) => b[1] - a[1])
    .map(([group], index) => [group, COLOURS[index] ?? OTHER_COLOUR]));

const colourOf = (group) => groupColours.get(group) ?? CULPRIT_COLOUR;
const swatch = (colour) => html("span.swatch", { style: `background: ${colour}` });
