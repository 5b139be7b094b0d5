PRAGMA journal_mode = WAL;

-- The tenant is part of every key, so an id means nothing outside its tenant.
CREATE TABLE IF NOT EXISTS conversations (tenant TEXT, id TEXT, state TEXT, PRIMARY KEY (tenant, id));
CREATE TABLE IF NOT EXISTS orders (tenant TEXT, id TEXT, item TEXT, usd REAL, status TEXT, PRIMARY KEY (tenant, id));
CREATE TABLE IF NOT EXISTS spending (tenant TEXT PRIMARY KEY, usd REAL);

-- Something to ask about.
INSERT OR IGNORE INTO orders VALUES
    ('acme', '1001', 'anvil', 49.90, 'shipped'),
    ('zenith', '1001', 'telescope', 320.00, 'delivered');
