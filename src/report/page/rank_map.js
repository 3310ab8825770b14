// Every rank as a cell, by host and state: numbered in a small job, and pixels in a large one.

const MAP = { width: 1040, height: 520, mostNumbered: 400, mostRings: 24, largestCell: 14 };

// Each host with its ranks as numbers, and the group of each rank.
function surveyRanks() {
    const groupOf = new Map();
    for (const group of [...report.groups.filter(isBlamed), ...report.groups]) {
        eachRank(group.ranks, (rank) => groupOf.has(rank) || groupOf.set(rank, group));
    }
    const seen = new Uint8Array(report.job.ranks);
    const hosts = report.hosts.map((host) => {
        const ranks = [];
        eachRank(host.ranks, (rank) => ranks.push(rank));
        ranks.forEach((rank) => (seen[rank] = 1));
        return { name: host.name + (host.silent ? " (silent)" : ""), ranks };
    });
    const unseen = [...seen.keys()].filter((rank) => !seen[rank]);
    return { hosts, groupOf, unseen };
}

function rankColour(survey, rank) {
    if (culprits.has(rank)) return CULPRIT_COLOUR;
    return groupColours.get(survey.groupOf.get(rank)) ?? OTHER_COLOUR;
}

function describeRank(survey, rank, host) {
    const group = survey.groupOf.get(rank);
    const state = group ? `: ${group.state ?? ""} ${placeText(group)}` : "";
    return `rank ${rank} on ${host.name}${state}`;
}

function drawNumberedMap(survey, hosts, unseen) {
    const cell = (rank, host) => html(culprits.has(rank) ? "span.cell.blamed" : "span.cell", {
        style: `background: ${rankColour(survey, rank)}`, title: describeRank(survey, rank, host),
    }, String(rank));
    const tile = (name, cells) => html("div.host", html("div.name", name), html("div.cells", cells));
    return html("div.panel.hosts",
        hosts.map((host) => tile(host.name, host.ranks.map((rank) => cell(rank, host)))),
        unseen.length > 0 &&
            tile("not seen", unseen.map((rank) => html("span.cell.unseen", String(rank)))));
}

// The largest cells with which the hosts, as equal tiles, fit the map.
function tileLayout(hosts) {
    const most = hosts.reduce((largest, host) => Math.max(largest, host.ranks.length), 1);
    for (let cell = MAP.largestCell; ; cell--) {
        const gap = cell > 4 ? 8 : cell + 1;
        const square = 2 ** Math.ceil(Math.log2(most) / 2);
        const columns = Math.min(square, Math.floor((MAP.width - gap) / cell));
        const width = columns * cell + gap;
        const height = Math.ceil(most / columns) * cell + gap;
        const perRow = Math.floor(MAP.width / width);
        const totalHeight = Math.ceil(hosts.length / perRow) * height;
        if (totalHeight <= MAP.height || cell === 1) {
            return { cell, columns, width, height, perRow, totalHeight };
        }
    }
}

function paintRanks(canvas, survey, layout) {
    const pen = canvas.getContext("2d");
    const side = layout.cell > 4 ? layout.cell - 1 : layout.cell;
    const blamed = [];
    survey.hosts.forEach((host, index) => host.ranks.forEach((rank, slot) => {
        const x = (index % layout.perRow) * layout.width + (slot % layout.columns) * layout.cell;
        const y = Math.floor(index / layout.perRow) * layout.height +
            Math.floor(slot / layout.columns) * layout.cell;
        pen.fillStyle = rankColour(survey, rank);
        pen.fillRect(x, y, side, side);
        if (culprits.has(rank)) blamed.push({ x: x + side / 2, y: y + side / 2, rank, host });
    }));
    return blamed;
}

function rankAt(survey, layout, x, y) {
    const [tileX, tileY] = [Math.floor(x / layout.width), Math.floor(y / layout.height)];
    const column = Math.floor((x % layout.width) / layout.cell);
    const row = Math.floor((y % layout.height) / layout.cell);
    const host = tileX < layout.perRow && survey.hosts[tileY * layout.perRow + tileX];
    const rank = host && column < layout.columns ? host.ranks[row * layout.columns + column] : undefined;
    return rank === undefined ? null : describeRank(survey, rank, host);
}

// One red pixel is lost among a hundred thousand, so a few culprits are circled and named.
function drawRing(culprit, named) {
    const side = culprit.x > MAP.width / 2 ? "left" : "right";
    return html("div.ring", { style: `left: ${culprit.x}px; top: ${culprit.y}px` },
        named && html(`span.${side}`, `rank ${culprit.rank} on ${culprit.host.name}`));
}

function drawPixelMap(survey) {
    const layout = tileLayout(survey.hosts);
    const canvas = html("canvas", {
        width: MAP.width, height: layout.totalHeight, role: "img", "aria-label": "ranks by host",
    });
    const blamed = paintRanks(canvas, survey, layout);
    const rings = blamed.length <= MAP.mostRings ? blamed : [];
    const resting = "Each tile is a host. Point at a cell to see its rank." +
        (survey.unseen.length ? ` Not seen: ${plural(survey.unseen.length, "rank")}.` : "");
    const readout = hint(resting);
    canvas.onmousemove = (event) => {
        readout.textContent = rankAt(survey, layout, event.offsetX, event.offsetY) ?? resting;
    };
    const closeUp = rings.slice(0, 1).map((culprit) => culprit.host)
        .filter((host) => host.ranks.length <= MAP.mostNumbered);
    return [
        readout,
        html("div.panel.scroll",
            html("div.pixels", canvas, rings.map((culprit, index) => drawRing(culprit, index === 0)))),
        closeUp.length > 0 && drawNumberedMap(survey, closeUp, []),
    ];
}

function drawGroupTable() {
    return longTable(["Ranks", "Count", "State", "Function", "Place", "For"], report.groups, (group) => [
        html("td.tight", swatch(colourOf(group)), rankChip(group.ranks, isBlamed(group))),
        number(rankCount(group.ranks)), group.state, functionName(group), place(group),
        html("td.tight", duration(group.still_ms)),
    ], 12);
}

function drawRankMap() {
    if (report.job.ranks_seen === 0) return null;
    const survey = surveyRanks();
    return [
        report.job.ranks <= MAP.mostNumbered
            ? drawNumberedMap(survey, survey.hosts, survey.unseen) : drawPixelMap(survey),
        report.groups.length > 0 && drawGroupTable(),
    ];
}
