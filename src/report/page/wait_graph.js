// The wait graph: culprits on top, and each group below those that it waits for.

const GRAPH = {
    width: 1040, widestNode: 320, nodeGap: 64, nodeHeight: 76, rowPitch: 152, margin: 52,
    perRow: 4, mostRows: 5, mostNumbered: 12,
};

// Groups by their distance from a culprit, or failing that from a group that waits for nobody.
function layersOfGroups() {
    const linked = [...new Set(report.waits.flatMap((wait) => [wait.to, wait.from]))];
    const waitsForOthers = (group) => report.waits.some((w) => w.from === group && w.to !== group);
    const placed = new Set();
    const layers = [];
    while (placed.size < linked.length) {
        const left = linked.filter((group) => !placed.has(group));
        const waiters = (layers.at(-1) ?? []).flatMap((group) =>
            report.waits.filter((wait) => wait.to === group).map((wait) => wait.from));
        const layer = [
            [...new Set(waiters)].filter((group) => !placed.has(group)),
            left.filter((group) => report.groups[group].culprit),
            left.filter((group) => !waitsForOthers(group)),
            left.slice(0, 1),
        ].find((choice) => choice.length > 0);
        layer.forEach((group) => placed.add(group));
        layers.push(layer);
    }
    return layers;
}

// A layer that is too wide is cut, so that an arrow seldom has to pass behind a box.
function placeGroups(layers) {
    const boxes = new Map();
    layers.slice(0, GRAPH.mostRows).forEach((layer, row) => {
        const above = (group) => report.waits.some((w) => w.from === group && boxes.has(w.to));
        const shown = (layer.some(above) ? layer.filter(above) : layer).slice(0, GRAPH.perRow);
        const pitch = GRAPH.width / shown.length;
        shown.forEach((group, column) => boxes.set(group, {
            row, column, width: Math.min(GRAPH.widestNode, pitch - GRAPH.nodeGap),
            x: pitch * (column + 0.5), y: GRAPH.margin + GRAPH.nodeHeight / 2 + row * GRAPH.rowPitch,
        }));
    });
    return boxes;
}

// The four points of a Bézier curve. Arrows in opposite directions take different ways.
function route(from, to, hasOpposite) {
    const half = GRAPH.nodeHeight / 2;
    const [across, down] = [Math.sign(to.x - from.x), Math.sign(to.y - from.y)];
    if (from === to) {
        const y = from.y - half;
        return [[from.x - 24, y], [from.x - 50, y - 46], [from.x + 50, y - 46], [from.x + 24, y]];
    }
    if (down === 0 && Math.abs(to.column - from.column) === 1) {
        const y = from.y - (hasOpposite ? across * 16 : 0);
        const [start, end] = [from.x + across * from.width / 2, to.x - across * to.width / 2];
        return [[start, y], [(start + end) / 2, y], [(start + end) / 2, y], [end, y]];
    }
    if (down === 0) {
        const y = from.y - across * half;
        const [start, end, bow] = [from.x + across * 64, to.x - across * 64, y - across * 40];
        return [[start, y], [start, bow], [end, bow], [end, y]];
    }
    if (Math.abs(to.row - from.row) > 1) {
        const [start, end] = [from, to].map((box) => box.x + down * box.width / 2);
        return [[start, from.y], [start + down * 90, from.y], [end + down * 90, to.y], [end, to.y]];
    }
    const shift = hasOpposite ? down * 28 : 0;
    const [start, end] = [from.x + shift + (to.x - from.x) / 14, to.x + shift + (from.x - to.x) / 14];
    const middle = (from.y + to.y) / 2;
    return [[start, from.y + down * half], [start, middle], [end, middle], [end, to.y - down * half]];
}

// An arrow bears the number of its row in the table: the reasons are too long to fit beside it.
function drawArrow(wait, boxes, label) {
    const hasOpposite = report.waits.some((w) => w.from === wait.to && w.to === wait.from);
    const points = route(boxes.get(wait.from), boxes.get(wait.to), hasOpposite);
    const at = 0.4;
    const weights = [(1 - at) ** 3, 3 * at * (1 - at) ** 2, 3 * at ** 2 * (1 - at), at ** 3];
    const [x, y] = [0, 1].map((axis) =>
        points.reduce((sum, point, index) => sum + point[axis] * weights[index], 0));
    return svg("g", {}, svg("title", {}, wait.reason),
        svg("path", {
            d: `M${points[0]} C${points.slice(1).join(" ")}`, "marker-end": "url(#arrowhead)",
            class: report.groups[wait.from].waits_for_any ? "arrow any" : "arrow",
        }),
        label && [svg("circle", { cx: x, cy: y, r: 10 }), svg("text", { x, y: y + 4 }, label)]);
}

function drawNode(group, box) {
    const style = `left: ${box.x - box.width / 2}px; top: ${box.y - GRAPH.nodeHeight / 2}px; ` +
        `width: ${box.width}px; height: ${GRAPH.nodeHeight}px; border-color: ${colourOf(group)}`;
    const title = [rankPhrase(group.ranks), group.state, group.function, placeText(group)];
    return html(isBlamed(group) ? "div.node.blamed" : "div.node",
        { style, title: title.filter(Boolean).join("\n") },
        html("div", isBlamed(group) && html("span.badge", "culprit"), html("b", rankPhrase(group.ranks))),
        html("div", group.state),
        html("div", html("span.place", placeText(group))));
}

// One arrow for each pair of groups, with all their reasons.
function pairsThatWait() {
    const pairs = new Map();
    for (const wait of report.waits) {
        const known = pairs.get(`${wait.from} ${wait.to}`);
        const reason = [known?.reason, wait.reason].filter(Boolean).join("; ");
        pairs.set(`${wait.from} ${wait.to}`, { ...wait, reason });
    }
    return [...pairs.values()];
}

// In a crowd, only the arrows that lead towards the top are worth following.
function arrowsToDraw(pairs, boxes) {
    const visible = pairs.filter((wait) => boxes.has(wait.from) && boxes.has(wait.to));
    if (visible.length <= GRAPH.mostNumbered) return visible;
    return visible.filter((wait) => boxes.get(wait.from).row === 0 ||
        boxes.get(wait.to).row < boxes.get(wait.from).row);
}

function drawWaitGraph() {
    if (report.waits.length === 0) return null;
    const boxes = placeGroups(layersOfGroups());
    const pairs = pairsThatWait();
    const drawn = arrowsToDraw(pairs, boxes);
    const labelOf = (wait) => drawn.length <= GRAPH.mostNumbered && drawn.includes(wait) &&
        String(drawn.indexOf(wait) + 1);
    const chip = (ranks, index) => rankChip(ranks, isBlamed(report.groups[index]));
    const height = [...boxes.values()].at(-1).y + GRAPH.nodeHeight / 2 + GRAPH.margin;
    const arrowhead = svg("marker", {
        id: "arrowhead", viewBox: "0 0 10 10", refX: 9, refY: 5, markerWidth: 7, markerHeight: 7,
        orient: "auto",
    }, svg("path", { d: "M0,0 L10,5 L0,10 z" }));

    const hasAny = drawn.some((wait) => report.groups[wait.from].waits_for_any);
    const hidden = pairs.length - drawn.length;
    return [
        hint("An arrow points from those who wait to those they wait for." +
            (hasAny ? " Of a group's dashed arrows, any one would release it." : "") +
            (hidden ? ` Not drawn: ${plural(hidden, "more wait")}, listed below.` : "")),
        html("div.panel.scroll",
            html("div.graph", { style: `width: ${GRAPH.width}px; height: ${height}px` },
                svg("svg", { width: GRAPH.width, height, role: "img", "aria-label": "wait graph" },
                    arrowhead, drawn.map((wait) => drawArrow(wait, boxes, labelOf(wait)))),
                [...boxes].map(([group, box]) => drawNode(report.groups[group], box)))),
        longTable(["Arrow", "Who waits", "For whom", "Why"], [...new Set([...drawn, ...pairs])],
            (wait) => [labelOf(wait), chip(wait.waiters, wait.from), chip(wait.awaited, wait.to), wait.reason],
            GRAPH.mostNumbered),
    ];
}
