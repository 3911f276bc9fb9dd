const [WIDTH, LEFT, ROW] = [760, 230, 20];
const COLOURS = { ours: '#0b7a75', route: '#8a8f98' };

/** A bar for each contender's CPU time, in one group for each platform. */
export function chart(groups, labelOf) {
  const longest = Math.max(...Object.values(groups).flatMap((rows) => rows.map(({ cpu }) => cpu)));
  const parts = [
    '<text x="12" y="24" font-size="15" font-weight="bold">Server CPU for one tools/call, in µs (less is better)</text>',
  ];
  let y = 32;
  for (const [title, rows] of Object.entries(groups)) {
    parts.push(`<text x="12" y="${(y += 1.5 * ROW)}" font-weight="bold">${title}</text>`);
    for (const row of rows.toSorted((a, b) => a.cpu - b.cpu)) {
      const width = Math.round((row.cpu / longest) * (WIDTH - LEFT - 60));
      y += ROW;
      parts.push(
        `<text x="${LEFT - 8}" y="${y}" text-anchor="end">${labelOf(row)}</text>`,
        `<rect x="${LEFT}" y="${y - 12}" width="${width}" height="15" fill="${COLOURS[row.name] ?? '#d9a441'}"/>`,
        `<text x="${LEFT + width + 6}" y="${y}">${Math.round(row.cpu)}</text>`,
      );
    }
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + ROW}" width="${WIDTH}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
${parts.join('\n')}
</svg>
`;
}
