// Resident memory over time, for the culprits, the largest ranks and a typical one.

const CHART = { width: 1040, height: 260, left: 76, right: 24, top: 14, bottom: 30 };
const TIME_STEPS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600];

// Multiples of `step` from 0 up to the first that reaches `most`.
function ticks(most, step) {
    return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

function timeTicks(lastMs) {
    const stepS = TIME_STEPS_S.find((step) => lastMs / step <= 8000) ?? 86400 * Math.ceil(lastMs / 7e8);
    return ticks(lastMs, stepS * 1000);
}

function drawChart(series) {
    const samples = series.flatMap((one) => one.samples);
    const lastMs = Math.max(100, ...samples.map((sample) => sample.at_ms));
    const mostBytes = Math.max(1024, ...samples.map((sample) => sample.resident_bytes));
    const times = timeTicks(lastMs);
    const sizes = ticks(mostBytes, 2 ** Math.ceil(Math.log2(mostBytes / 6)));

    const [right, floor] = [CHART.width - CHART.right, CHART.height - CHART.bottom];
    const x = (ms) => CHART.left + (right - CHART.left) * ms / times.at(-1);
    const y = (bytes) => floor - (floor - CHART.top) * bytes / sizes.at(-1);
    const line = (one) => [
        svg("polyline", {
            points: one.samples.map((sample) => [x(sample.at_ms), y(sample.resident_bytes)]).join(" "),
            stroke: one.colour, "stroke-width": culprits.has(one.rank) ? 2.5 : 1.5, fill: "none",
        }, svg("title", {}, `rank ${one.rank}`)),
        svg("circle", {
            cx: x(one.samples.at(-1).at_ms), cy: y(one.samples.at(-1).resident_bytes), r: 3.5,
            fill: one.colour,
        }),
    ];
    return svg("svg", {
        class: "chart", viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img",
        "aria-label": "resident memory over time",
    },
    sizes.map((bytes) => [
        svg("line", { x1: CHART.left, x2: right, y1: y(bytes), y2: y(bytes) }),
        svg("text", { x: CHART.left - 8, y: y(bytes) + 4, "text-anchor": "end" }, bytes ? size(bytes) : "0"),
    ]),
    times.map((ms) => svg("text", { x: x(ms), y: floor + 20, "text-anchor": "middle" }, duration(ms))),
    series.map(line).reverse());
}

function drawMemory() {
    const memory = report.memory;
    if (memory.notable.length === 0) return null;
    const colours = [...(culprits.has(memory.notable[0].rank) ? [CULPRIT_COLOUR] : []), ...COLOURS];
    const series = memory.notable.map((one, index) => ({ ...one, colour: colours[index] ?? OTHER_COLOUR }));
    const isAll = series.length === memory.ranks_measured;
    return [
        hint(isAll ? "Memory in RAM since the job began."
            : `Memory in RAM since the job began, for ${series.length} of ` +
              `${plural(memory.ranks_measured, "rank")}: culprits, the largest and the median. ` +
              `In all ${size(memory.total_resident_bytes)}; the median rank has ` +
              `${size(memory.median_resident_bytes)}.`),
        html("div.panel", drawChart(series)),
        table(["Rank", "Host", "In RAM", "Address space", "Its limit"], series.map((one) => [
            html("td.tight", swatch(one.colour), rankChip(String(one.rank))), one.host,
            exactSize(one.samples.at(-1).resident_bytes), exactSize(one.samples.at(-1).virtual_bytes),
            one.address_limit_bytes ? exactSize(one.address_limit_bytes) : "–",
        ])),
    ];
}
