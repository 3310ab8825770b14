// Where the time went: the job's pace above each rank's share of time in MPI, on one time axis.

const TIMELINE = {
    width: 1040, left: 170, right: 64, top: 24, paceHeight: 96, gap: 38, rowsHeight: 448,
    tallestRow: 26, bottom: 28, fewestSamples: 20,
};

const percentOf = (ms) => `${Math.round(100 * ms / Math.max(report.pace.duration_ms, 1))}%`;
const amount = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 2 });
const waitOpacity = (percent) => 0.06 + 0.94 * percent / 100;

// Each interval with its place on the axis, and the calls that one rank made in a second.
function layIntervals(x) {
    let endMs = 0;
    return report.pace.intervals.map((interval) => {
        const startMs = endMs;
        endMs += interval.duration_ms;
        const rate = 1000 * interval.calls / Math.max(interval.duration_ms, 1) / report.pace.ranks_measured;
        return { left: x(startMs), width: x(endMs) - x(startMs), rate, when: `${duration(startMs)} to ${duration(endMs)}` };
    });
}

// The scale is logarithmic if a crawl would otherwise look like a standstill.
function drawPaceCurve(intervals) {
    const rates = intervals.map((interval) => interval.rate).filter((rate) => rate > 0).sort((a, b) => a - b);
    const most = rates.at(-1) ?? 1;
    const isSteep = most > 30 * rates[Math.floor(rates.length / 4)];
    const least = isSteep ? rates[0] / 3 : 0;
    const height = (rate) => TIMELINE.paceHeight * (isSteep
        ? Math.log(Math.max(rate, least) / least) / Math.log(most / least) : rate / most);
    const floor = TIMELINE.top + TIMELINE.paceHeight;
    const marks = isSteep ? [rates[0], Math.sqrt(rates[0] * most), most] : [0, most / 2, most];
    return [
        svg("text", { class: "title", x: TIMELINE.left, y: TIMELINE.top - 10 },
            `Pace: MPI calls per second and rank${isSteep ? ", on a logarithmic scale" : ""}`),
        marks.flatMap((rate) => [
            svg("line", { x1: TIMELINE.left, x2: TIMELINE.width - TIMELINE.right, y1: floor - height(rate), y2: floor - height(rate) }),
            svg("text", { x: TIMELINE.left - 8, y: floor - height(rate) + 4, "text-anchor": "end" }, amount(rate)),
        ]),
        intervals.map((interval) => svg("rect", {
            x: interval.left, width: interval.width, y: floor - height(interval.rate), height: height(interval.rate),
            fill: COLOURS[1],
        }, svg("title", {}, `${interval.when}: ${amount(interval.rate)} calls per second`))),
    ];
}

function drawWaitingRow(row, intervals, top, height) {
    const label = spans(row.ranks).length === 1 && rankCount(row.ranks) > 1 ? `ranks ${row.ranks}` : rankPhrase(row.ranks);
    const text = (x, anchor, words) => svg("text",
        { class: row.waited_for ? "awaited" : "", x, y: top + height / 2 + 3, "text-anchor": anchor }, words);
    return [
        text(TIMELINE.left - 8, "end", label),
        text(TIMELINE.width - TIMELINE.right + 8, "start", percentOf(row.mpi_ms)),
        intervals.map((interval, index) => row.mpi_percents[index] >= 0 && svg("rect", {
            x: interval.left, width: interval.width, y: top, height: height - 2, fill: COLOURS[0],
            "fill-opacity": waitOpacity(row.mpi_percents[index]),
        }, svg("title", {}, `${label}, ${interval.when}: ${row.mpi_percents[index]}% in MPI`))),
        row.waited_for && svg("rect", {
            class: "awaited", x: TIMELINE.left, width: TIMELINE.width - TIMELINE.left - TIMELINE.right, y: top,
            height: height - 2,
        }),
    ];
}

function drawWaitingKey(y) {
    const right = TIMELINE.width - TIMELINE.right;
    return [
        svg("text", { class: "title", x: TIMELINE.left, y }, "Time in MPI"),
        svg("text", { x: right - 176, y, "text-anchor": "end" }, "computes"),
        [0, 25, 50, 75, 100].map((percent) => svg("rect", {
            x: right - 170 + percent, y: y - 10, width: 25, height: 12, fill: COLOURS[0], "fill-opacity": waitOpacity(percent),
        })),
        svg("text", { x: right - 39, y }, "waits"),
    ];
}

function drawTimelineChart(pace) {
    const lastMs = Math.max(pace.duration_ms, 1);
    const x = (ms) => TIMELINE.left + (TIMELINE.width - TIMELINE.left - TIMELINE.right) * ms / lastMs;
    const intervals = layIntervals(x);
    const rowsTop = TIMELINE.top + TIMELINE.paceHeight + TIMELINE.gap;
    const rowHeight = Math.min(TIMELINE.tallestRow, Math.round(TIMELINE.rowsHeight / pace.rows.length));
    const floor = rowsTop + rowHeight * pace.rows.length;
    return svg("svg", {
        class: "chart timeline", viewBox: `0 0 ${TIMELINE.width} ${floor + TIMELINE.bottom}`, role: "img",
        "aria-label": "pace, and time in MPI by rank, over time",
    },
    drawPaceCurve(intervals), drawWaitingKey(rowsTop - 10),
    pace.rows.flatMap((row, index) => drawWaitingRow(row, intervals, rowsTop + index * rowHeight, rowHeight)),
    timeTicks(lastMs).filter((ms) => ms <= lastMs)
        .map((ms) => svg("text", { x: x(ms), y: floor + 18, "text-anchor": "middle" }, duration(ms))));
}

function paceFacts(pace) {
    const points = (100 * pace.mpi_error_ms / Math.max(pace.duration_ms, 1)).toFixed(1);
    return [
        `The ranks spent ${percentOf(pace.mpi_ms)} of ${duration(pace.duration_ms)} in MPI ` +
            `(sampling error ±${points} points).`,
        ...pace.waited_for.map((root) =>
            `Waiting for ${rankPhrase(root.ranks)} took ${percentOf(root.lost_ms)} of the job's time.`),
        pace.balance_saving_ms > 0 && culprits.size === 0 && "Equal work on all ranks would save about " +
            `${percentOf(pace.balance_saving_ms)} (${duration(pace.balance_saving_ms)}).`,
    ].filter(Boolean).join(" ");
}

function drawTimeline() {
    const pace = report.pace;
    if (!pace || pace.samples < TIMELINE.fewestSamples) return null;
    return [
        hint(paceFacts(pace)),
        html("div.panel", drawTimelineChart(pace)),
        pace.sites.length > 0 && table(["Share", "Call", "Function", "Place", "Ranks"], pace.sites.map((site) => [
            percentOf(site.mpi_ms), site.call, functionName(site), place(site), number(site.rank_count),
        ])),
    ];
}
