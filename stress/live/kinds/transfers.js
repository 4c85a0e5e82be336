/** What both databases do: each transaction moves money between accounts, so the sum stays 0, and records its number. */

const TRANSFERS = 10;

export const TOTALS = "SELECT count(*), sum(balance), (SELECT steps FROM progress) FROM accounts";

/** Each account takes about 1 kB. */
export const accountsIn = ({ megabytes }) => megabytes * 1000;

export function transaction(random, accounts, number) {
  const add = (amount) =>
    `UPDATE accounts SET balance = balance + (${amount}) WHERE id = ${1 + random.below(accounts)};`;
  const amounts = Array.from({ length: TRANSFERS }, () => 1 + random.below(1e6));
  const updates = amounts.map((amount) => add(amount) + add(-amount)).join("");
  return `BEGIN; ${updates} UPDATE progress SET steps = ${number}; COMMIT;`;
}

/** Takes the row that `TOTALS` selects, and returns the number of transactions. */
export function checkTotals([count, sum, steps], accounts) {
  if (count !== accounts) throw new Error(`There are ${count} accounts, not ${accounts}.`);
  if (sum !== 0) throw new Error(`The balances add up to ${sum}, not 0.`);
  return steps;
}
