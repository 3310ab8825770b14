// The findings, each with its sites, their source lines, and its backtrace.

const OPEN_SITES = 3;

function drawExcerpt(site) {
    const excerpt = excerpts[`${site.file}:${site.line}`];
    if (!excerpt) return null;
    if (excerpt.refused) return hint(`The source is not shown: ${excerpt.refused}.`);

    const indents = excerpt.lines.map((line) => line.search(/\S/)).filter((indent) => indent >= 0);
    return html("pre.excerpt", excerpt.lines.map((line, index) => {
        const lineNumber = excerpt.first_line + index;
        return html(lineNumber === site.line ? "span.line.marked" : "span.line",
            html("span.number", String(lineNumber)), line.slice(Math.min(...indents)), "\n");
    }));
}

function drawPath(site) {
    if (!site.callers && !site.callees) return null;
    const own = { ...site, where: undefined, callers: undefined, owner: "application" };
    const frames = [...(site.callees ?? []).slice().reverse(), own, ...site.callers ?? []];
    return html("details.path", html("summary.hint", "Call path, innermost first"), frames.map(drawFrame));
}

// The first few sites show their source at once, and the others on a click.
function drawSite(site, index, finding) {
    const blamed = isGrave(finding) && areAllCulprits(site.ranks);
    const excerpt = drawExcerpt(site);
    const caption = [
        site.ranks && rankChip(site.ranks, blamed), html("b", site.state), functionName(site),
        place(site), site.pid && html("span.process", `${site.host} pid ${site.pid}`),
    ];
    const classes = blamed ? "site.blamed" : "site";
    if (!excerpt) return html(`div.${classes}`, html("div.caption", caption), drawPath(site));
    return html(`details.${classes}`, index < OPEN_SITES ? { open: "" } : {},
        html("summary.caption", caption), excerpt, drawPath(site));
}

function drawFinding(finding, index) {
    const facts = [
        finding.waited_ms && `no progress for ${duration(finding.waited_ms)}`,
        finding.count > 1 && `seen ${number(finding.count)} times`,
        finding.culprits && `${finding.resolved ? "was late" : "culprits"}: ${rankPhrase(finding.culprits)}`,
        finding.victims && `victims: ${rankPhrase(finding.victims)}`,
        finding.check && `check: ${finding.check}`,
    ];
    return html(isGrave(finding) ? "article.finding.grave" : "article.finding",
        html("div.facts", html("span.badge", titles[index].join(", ")),
            facts.filter(Boolean).map((fact) => html("span", fact))),
        html(index === 0 ? "h1" : "h3", finding.summary),
        finding.notes.length > 0 && html("ul.notes", finding.notes.map((note) => html("li", note))),
        html("div.sites", finding.sites.map((site, at) => drawSite(site, at, finding))),
        finding.backtrace && html("div.backtrace", html("h4", "Backtrace, innermost call first"),
            finding.backtrace.map(drawFrame).reverse()));
}

function drawVerdict() {
    const unknowns = report.unknowns.length > 0 && html("aside.unknowns",
        html("h4", "What is unknown"), html("ul", report.unknowns.map((text) => html("li", text))));
    const labels = report.labels && html("aside.labels", html("h4", "Communicators"),
        html("ul", Object.entries(report.labels).map(([name, meaning]) => html("li", `${name} is ${meaning}`))));
    if (report.findings.length === 0) {
        return [html("article.finding", html("h1", "Nothing wrong was found")), labels, unknowns];
    }
    return [report.findings.map(drawFinding), labels, unknowns];
}
