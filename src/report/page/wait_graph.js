// The wait graph: culprits on top, and each group below those that it waits for.

const GRAPH = { width: 1040, nodeWidth: 232, nodeHeight: 76, rowPitch: 164, perRow: 4, mostRows: 5 };
const MOST_LABELS = 8;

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
    return { layers, count: linked.length };
}

// A layer that is too wide is cut, so that an arrow seldom has to pass behind a box.
function placeGroups(layers) {
    const centres = new Map();
    layers.slice(0, GRAPH.mostRows).forEach((layer, row) => {
        const above = (group) => report.waits.some((w) => w.from === group && centres.has(w.to));
        const attached = row > 0 && layer.some(above) ? layer.filter(above) : layer;
        const shown = attached.slice(0, GRAPH.perRow);
        shown.forEach((group, column) => centres.set(group, {
            x: GRAPH.width * (column + 0.5) / shown.length,
            y: row * GRAPH.rowPitch + GRAPH.rowPitch / 2 + 16,
        }));
    });
    return centres;
}

// The four points of a Bézier curve. Arrows in opposite directions take different ways.
function route(from, to, hasOpposite) {
    const half = GRAPH.nodeHeight / 2;
    const lean = Math.sign(to.x - from.x) * 40;
    if (from === to) {
        const y = from.y - half;
        return [[from.x - 30, y], [from.x - 60, y - 50], [from.x + 60, y - 50], [from.x + 30, y]];
    }
    if (from.y === to.y) {
        const side = from.x < to.x ? -1 : 1;
        const y = from.y + side * half;
        const bow = y + side * (28 + Math.abs(to.x - from.x) / 26);
        return [[from.x + lean, y], [from.x + lean, bow], [to.x - lean, bow], [to.x - lean, y]];
    }
    if (Math.abs(to.y - from.y) > GRAPH.rowPitch) {
        const side = to.y > from.y ? 1 : -1;
        const [start, end] = [from, to].map((at) => at.x + side * GRAPH.nodeWidth / 2);
        return [[start, from.y], [start + side * 150, from.y], [end + side * 150, to.y], [end, to.y]];
    }
    const way = Math.sign(to.y - from.y);
    const shift = hasOpposite ? way * 70 : 0;
    const [start, end] = [from.x + shift, to.x + shift + (from.x - to.x) / 8];
    const middle = (from.y + to.y) / 2;
    return [[start, from.y + way * half], [start, middle], [end, middle], [end, to.y - way * half]];
}

function drawArrow(wait, centres, labelled) {
    const [from, to] = [centres.get(wait.from), centres.get(wait.to)];
    const hasOpposite = report.waits.some((w) => w.from === wait.to && w.to === wait.from);
    const points = route(from, to, hasOpposite);
    const path = svg("path", {
        d: `M${points[0]} C${points.slice(1).join(" ")}`,
        class: report.groups[wait.from].waits_for_any ? "arrow any" : "arrow",
        "marker-end": "url(#arrowhead)",
    }, svg("title", {}, wait.reason));
    if (!labelled || !wait.reason) return { path };

    const [x, y] = [0, 1].map((axis) =>
        (points[0][axis] + 3 * points[1][axis] + 3 * points[2][axis] + points[3][axis]) / 8);
    const beside = hasOpposite && Math.abs(from.y - to.y) === GRAPH.rowPitch && from.x === to.x;
    const shift = !beside ? "-50%" : to.y > from.y ? "6px" : "calc(-100% - 6px)";
    const style = `left: ${x}px; top: ${y}px; transform: translate(${shift}, -50%)`;
    return { path, label: html("div.reason", { style, title: wait.reason }, wait.reason) };
}

function drawNode(group, centre) {
    const style = `left: ${centre.x - GRAPH.nodeWidth / 2}px; width: ${GRAPH.nodeWidth}px; ` +
        `top: ${centre.y - GRAPH.nodeHeight / 2}px; height: ${GRAPH.nodeHeight}px; ` +
        `border-color: ${colourOf(group)}`;
    return html(isBlamed(group) ? "div.node.blamed" : "div.node", { style },
        html("div", isBlamed(group) && html("span.badge", "culprit"), html("b", rankPhrase(group.ranks))),
        html("div", { title: group.state ?? "" }, group.state),
        html("div", place(group), " ", functionName(group)));
}

// One arrow for each pair of groups, with all their reasons.
function arrowsBetween(centres) {
    const arrows = new Map();
    for (const wait of report.waits.filter((w) => centres.has(w.from) && centres.has(w.to))) {
        const known = arrows.get(`${wait.from} ${wait.to}`);
        const reason = [known?.reason, wait.reason].filter(Boolean).join("; ");
        arrows.set(`${wait.from} ${wait.to}`, { ...wait, reason });
    }
    return [...arrows.values()];
}

function drawWaitTable() {
    const chip = (index) => rankChip(report.groups[index].ranks, isBlamed(report.groups[index]));
    return longTable(["Who waits", "For whom", "Why"], report.waits,
        (wait) => [chip(wait.from), chip(wait.to), wait.reason], 8);
}

function drawWaitGraph() {
    if (report.waits.length === 0) return null;
    const { layers, count } = layersOfGroups();
    const centres = placeGroups(layers);
    const waits = arrowsBetween(centres);
    const labelled = waits.length <= MOST_LABELS;
    const arrows = waits.map((wait) => drawArrow(wait, centres, labelled));
    const height = Math.min(layers.length, GRAPH.mostRows) * GRAPH.rowPitch + 24;
    const arrowhead = svg("marker", {
        id: "arrowhead", viewBox: "0 0 10 10", refX: 9, refY: 5, markerWidth: 7, markerHeight: 7,
        orient: "auto",
    }, svg("path", { d: "M0,0 L10,5 L0,10 z" }));

    const hasAny = report.groups.some((group) => group.waits_for_any);
    const hidden = count - centres.size;
    return [
        hint("An arrow points from those who wait to those they wait for." +
            (hasAny ? " Of a group's dashed arrows, any one would release it." : "") +
            (hidden ? ` Not drawn: ${plural(hidden, "more group")}, listed below.` : "")),
        html("div.panel.scroll",
            html("div.graph", { style: `width: ${GRAPH.width}px; height: ${height}px` },
                svg("svg", { width: GRAPH.width, height, role: "img", "aria-label": "wait graph" },
                    arrowhead, arrows.map((arrow) => arrow.path)),
                [...centres].map(([group, centre]) => drawNode(report.groups[group], centre)),
                arrows.map((arrow) => arrow.label))),
        (hidden > 0 || !labelled) && drawWaitTable(),
    ];
}
