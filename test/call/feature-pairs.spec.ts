// Crosses the features with each other, for two tenants whose users have the same ids. A new source, mode or exit joins
// the tables in `support/crossed-app.ts` and `support/exits.ts`.
import fc from 'fast-check';
import { crossedApp, MODES, SOURCES, USERS } from '../support/crossed-app.js';
import { EXITS } from '../support/exits.js';
import { ACCEPT } from '../support/questions.js';

const SEED = 20261231;

/** With `search`, the exit has to offer `call_tool`. */
const isPossible = ({ mode, exit }) => mode !== 'search' || EXITS[exit].searches;

/** Seeded choices, of which each is kept if it has a pair of values that no earlier one has. */
function pairwise(dimensions) {
  const names = Object.keys(dimensions);
  const pairsOf = (choice) =>
    names.flatMap((a, index) => names.slice(index + 1).map((b) => `${a}=${choice[a]} ${b}=${choice[b]}`));
  const all = names
    .reduce(
      (choices, name) =>
        choices.flatMap((choice) => dimensions[name].map((value) => ({ ...choice, [name]: value }))),
      [{}],
    )
    .filter(isPossible);
  const [shuffled] = fc.sample(fc.shuffledSubarray(all, { minLength: all.length }), {
    seed: SEED,
    numRuns: 1,
  });
  const covered = new Set();
  return shuffled.filter(
    (choice) => pairsOf(choice).filter((pair) => !covered.has(pair) && covered.add(pair)).length > 0,
  );
}

const CHOICES = pairwise({
  source: SOURCES,
  mode: MODES,
  exit: Object.keys(EXITS),
  platform: ['express', 'fastify'],
});

it.each(CHOICES)(
  'a $source tool, $mode, through $exit on $platform',
  async ({ source, mode, exit, platform }) => {
    const app = await crossedApp({ source, mode, platform });
    const callAs = async (user) => {
      const onElicit = ({ message }) => (app.work.push(`question ${user.name} ${message}`), ACCEPT);
      const call = await EXITS[exit].open(app, {
        headers: user.headers,
        onElicit,
        search: mode === 'search',
      });
      return () => call(app.toolName, { note: user.name });
    };
    const calls = await Promise.all(USERS.map(callAs));
    const [allowed, refused] = [
      USERS.filter(({ mayWrite }) => mayWrite),
      USERS.filter(({ mayWrite }) => !mayWrite),
    ];

    // Twice, and all at once, so that the second round meets whatever the first has left open.
    for (const round of [1, 2]) {
      const answers = await Promise.all(calls.map((call) => call()));
      expect(answers).toEqual(
        USERS.map((user) =>
          user.mayWrite ? `${user.name} as ${user.name}` : expect.stringContaining('Forbidden resource'),
        ),
      );
      expect(app.writes.toSorted()).toEqual(
        allowed.flatMap(({ name }) => Array(round).fill(`${name} as ${name}`)).sort(),
      );
    }

    const questions = app.work.filter((line) => line.startsWith('question'));
    expect(questions.sort()).toEqual(
      mode === 'confirm'
        ? allowed.flatMap(({ name }) => Array(2).fill(`question ${name} Write for ${name}?`)).sort()
        : [],
    );
    expect(app.work).toContain(`middleware ${allowed[0].name}`);
    for (const { name } of refused) expect(app.work.filter((line) => line.includes(name))).toEqual([]);
    expect(app.connections.status().far?.users).toBe(
      source === 'per-user remote' ? allowed.length : undefined,
    );
    const events = app.events
      .filter(({ name }) => name === 'write')
      .map(({ callerId, arguments: { note }, outcome }) => `${note} ${callerId} ${outcome}`);
    expect(events.sort()).toEqual(
      USERS.flatMap(({ name, mayWrite }) =>
        Array(2).fill(`${name} ${name} ${mayWrite ? 'ok' : 'FORBIDDEN'}`),
      ).sort(),
    );
  },
);
