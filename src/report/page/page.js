// Puts the page together. A part with nothing to show is left out.

function hostRemarks(host) {
    return [
        host.silent && "silent",
        host.recovered && "read from leftover records",
        host.cgroup_limit_bytes && `cgroup limit ${size(host.cgroup_limit_bytes)}`,
        host.oom_kills && plural(host.oom_kills, "out-of-memory kill"),
        ...host.remarks,
    ].filter(Boolean).join("; ");
}

function drawHosts() {
    const weightOf = (host) => {
        let weight = host.silent || host.oom_kills ? 1 : 0;
        eachRank(host.ranks, (rank) => (weight = culprits.has(rank) ? 2 : weight));
        return weight;
    };
    const hosts = report.hosts.map((host) => [host, weightOf(host)]).sort((a, b) => b[1] - a[1]);
    return [
        report.job.mpi_library && hint(report.job.mpi_library),
        longTable(["Host", "Ranks", "Remarks"], hosts,
            ([host]) => [host.name, host.ranks && rankPhrase(host.ranks), hostRemarks(host)], 8),
    ];
}

const PARTS = [
    ["waits", "Waits", "Who waits for whom", drawWaitGraph],
    ["ranks", "Ranks", "Where the ranks are", drawRankMap],
    ["stacks", "Stacks", "Stacks", drawStacks],
    ["calls", "Calls", "Recent calls", drawCalls],
    ["messages", "Messages", "Message queues", drawMessages],
    ["time", "Time", "Where the time went", drawTimeline],
    ["memory", "Memory", "Memory", drawMemory],
    ["hosts", "Hosts", "MPI and hosts", drawHosts],
];

function drawPage() {
    const job = report.job;
    const links = html("nav", html("a", { href: "#verdict" }, "Verdict"));
    const main = html("main", html("section", { id: "verdict" }, drawVerdict()));
    const extent = job.ranks_seen < job.ranks ? `, ${number(job.ranks_seen)} of them seen`
        : ` on ${plural(report.hosts.length, "host")}`;
    document.body.append(
        html("header", html("div",
            html("span.job", html("b", "mpiguard"), ` job ${job.id}: `,
                job.program && html("code", { title: job.program }, baseName(job.program)),
                job.program && ", ", plural(job.ranks, "rank"), extent),
            links)),
        main,
        html("footer", `Written by mpiguard ${report.mpiguard_version}`));

    // In a job without an error, its use of time is what there is to see.
    if (culprits.size === 0) PARTS.sort((a, b) => (b[0] === "time") - (a[0] === "time"));
    for (const [id, link, title, draw] of PARTS) {
        const content = draw();
        if (!content) continue;
        main.append(html("section", { id }, html("h2", title), content));
        links.append(html("a", { href: `#${id}` }, link));
    }
}

drawPage();
