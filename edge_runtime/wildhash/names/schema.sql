-- A taxon is known by its accepted scientific name, or by its common name where it has no other.
CREATE TABLE taxa (
    name TEXT PRIMARY KEY,
    rank TEXT NOT NULL,
    english TEXT,
    row INTEGER,  -- of a bundle's embedding of the English name
    kingdom TEXT, phylum TEXT, class TEXT, "order" TEXT, family TEXT, genus TEXT
) WITHOUT ROWID;
CREATE INDEX taxa_by_order ON taxa ("order");
CREATE INDEX taxa_by_family ON taxa (family);
CREATE INDEX taxa_by_genus ON taxa (genus);

CREATE TABLE names (
    key TEXT NOT NULL,
    taxon TEXT NOT NULL,
    language TEXT NOT NULL,  -- 'scientific' for the accepted name and its synonyms; '' if unknown
    name TEXT NOT NULL,
    PRIMARY KEY (key, taxon, language)
) WITHOUT ROWID;

CREATE TABLE synonyms (
    name TEXT PRIMARY KEY,
    taxon TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX synonyms_by_taxon ON synonyms (taxon);

CREATE TABLE traits (
    key TEXT NOT NULL,
    taxon TEXT NOT NULL,
    aspect TEXT NOT NULL,  -- such as 'activity' or 'diet'
    PRIMARY KEY (key, taxon, aspect)
) WITHOUT ROWID;
CREATE INDEX traits_by_aspect ON traits (aspect, taxon);

-- What each of a bundle's encoded texts is called (own), and what it is a kind of.
CREATE TABLE tags (
    key TEXT NOT NULL,
    row INTEGER NOT NULL,
    own INTEGER NOT NULL,
    PRIMARY KEY (key, row)
) WITHOUT ROWID;

-- In a bundle's store: second English names that are encoded as they stand, since the first may be the worse known.
CREATE TABLE wordings (key TEXT PRIMARY KEY) WITHOUT ROWID;
