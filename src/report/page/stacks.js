// The merged stack tree. A fold opens to show what one of its threads was running.

const INSIDE = { mpi: "MPI", mpiguard: "mpiguard", runtime: "the runtime" };

function drawFrame(frame) {
    if (frame.folded) {
        const what = `${plural(frame.folded.length, "frame")} inside ${INSIDE[frame.owner]}`;
        return html(`details.frame.fold.${frame.owner}`,
            html("summary", functionName(frame), html("span.place", what)),
            frame.folded.map((inner) => html("div.frame", functionName(inner), place(inner))));
    }
    const remark = frame.repeats ? `${number(frame.repeats)} calls deep` : frame.inlined && "inlined";
    return html(`div.frame.${frame.owner}`, functionName(frame), place(frame),
        remark && html("i", remark));
}

function hasApplication(branch) {
    return branch.frames.some((frame) => frame.owner === "application") ||
        branch.branches.some(hasApplication);
}

function drawBranch(branch) {
    const blamed = areAllCulprits(branch.ranks);
    return html(blamed ? "details.branch.blamed" : "details.branch", { open: "" },
        html("summary", rankChip(branch.ranks, blamed), html("span.hint", plural(branch.threads, "thread"))),
        html("div.inner", branch.frames.map(drawFrame), branch.branches.map(drawBranch)));
}

function drawStacks() {
    const { branches, threads_left_out: leftOut, ranks_without_stack: without } = report.stacks;
    if (branches.length === 0) return null;

    // MPI's own threads seldom matter.
    const nodes = branches.map(drawBranch);
    if (branches.some(hasApplication)) {
        branches.forEach((branch, index) => {
            if (hasApplication(branch)) return;
            nodes[index].open = false;
            nodes[index].firstChild.append(html("span.hint", "outside the program's own code"));
        });
    }
    return [
        hint("All threads, merged; the outermost call comes first." +
            (leftOut ? ` Left out: ${plural(leftOut, "thread")} with rarer stacks.` : "") +
            (without ? ` No stack was taken of ${rankPhrase(without)}.` : "")),
        html("div.panel", nodes),
    ];
}
