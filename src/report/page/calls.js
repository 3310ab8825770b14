// The groups' recent calls side by side, and the message queues.

const CALLS = { before: 5, after: 4, mostColumns: 8 };

// Columns line up at the call where they diverge. One that has no such call ends just before it.
function anchorOf(history, anyParts) {
    const parting = history.calls.findIndex((call) => call.diverges);
    return parting >= 0 ? parting : history.calls.length - (anyParts ? 0 : 1);
}

function drawCall(call, offset) {
    if (!call) return html("td");
    const style = call.diverges ? "td.parting" : offset < 0 ? "td.common" : "td";
    return html(style, html("div", call.text), place(call));
}

function drawOwners(history) {
    const others = history.ranks_not_shown;
    return html("div", rankChip(history.ranks),
        others ? hint(`Not shown: ${rankPhrase(others)}, at the same place`) : null);
}

function drawCallRows(histories, anyParts, before, after) {
    const rows = [];
    for (let offset = -before; offset <= after; offset++) {
        const calls = histories.map((history) => history.calls[anchorOf(history, anyParts) + offset]);
        const label = html("td.mark", offset === 0 && (anyParts ? "they part" : "latest"));
        if (calls.some(Boolean)) rows.push([label, ...calls.map((call) => drawCall(call, offset))]);
    }
    return table(["", ...histories.map(drawOwners)], rows);
}

function drawCalls() {
    const all = report.recent_calls.filter((history) => history.calls.length > 0);
    if (all.length === 0) return null;
    const anyParts = all.some((history) => history.calls.some((call) => call.diverges));
    const longest = Math.max(...all.map((history) => history.calls.length));
    const holder = html("div.calls",
        drawCallRows(all.slice(0, CALLS.mostColumns), anyParts, CALLS.before, CALLS.after));

    const isCut = (history) => anchorOf(history, anyParts) > CALLS.before ||
        history.calls.length - 1 - anchorOf(history, anyParts) > CALLS.after;
    if (all.length > CALLS.mostColumns || all.some(isCut)) {
        const button = html("button", "Show all recorded calls");
        button.onclick = () => holder.replaceChildren(drawCallRows(all, anyParts, longest, longest));
        holder.append(button);
    }
    return [hint("Oldest first."), holder];
}

function drawMessages() {
    if (report.messages.length === 0) return null;
    const states = {
        pending_send: "pending send to", pending_receive: "pending receive from",
        unreceived: "sent, not received by",
    };
    const peer = (message) => (typeof message.peer === "number"
        ? `rank ${message.peer}` : `${message.peer ?? "an unknown"} rank`);
    const howMany = (message) => (message.count > 1
        ? number(message.count) + (message.state === "unreceived" ? " messages, the latest " : " × ") : "");
    const titles = ["Rank", "Message", "Tag", "Size", "Communicator", "Call", "Posted at"];
    return longTable(titles, report.messages, (message) => [
        rankChip(String(message.rank)), `${states[message.state]} ${peer(message)}`, message.tag,
        howMany(message) + exactSize(message.bytes),
        message.communicator, message.call, place(message),
    ], 12);
}
