import gzip
import json
import zipfile

import pytest

from wildhash import Library, WildhashError

CLEAN = "scientific_name,common_name,family\nMeles meles,European Badger,Mustelidae\nLutra lutra,Otter,Mustelidae\n"
TERMS = "http://rs.tdwg.org/dwc/terms"
LAYOUT = 'encoding="UTF-8" fieldsTerminatedBy="\\t" linesTerminatedBy="\\n" ignoreHeaderLines="0"'
META = f"""<archive xmlns="http://rs.tdwg.org/dwc/text/">
<core {LAYOUT} rowType="{TERMS}/Taxon"><files><location>taxa.txt</location></files><id index="0"/>
<field index="1" term="{TERMS}/scientificName"/><field index="2" term="{TERMS}/taxonRank"/>
<field index="3" term="{TERMS}/parentNameUsageID"/><field index="4" term="{TERMS}/acceptedNameUsageID"/></core>
<extension {LAYOUT} rowType="http://rs.gbif.org/terms/1.0/VernacularName">
<files><location>names.txt</location></files><coreid index="0"/>
<field index="1" term="{TERMS}/vernacularName"/><field index="2" term="http://purl.org/dc/terms/language"/></extension>
</archive>"""


@pytest.fixture
def importing(zoo, private_home, tmp_path):
    with Library(tmp_path / "library", zoo.bundle) as library:

        def run(text, name="list.csv", **options):
            (path := tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
            library.import_names(path, **options)
            return library

        yield run


def members(library, text):
    return {(taxon.name, taxon.english) for taxon in library.read(text).members}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("Meles meles", "<i>Meles meles</i>").replace("Lutra lutra", "*Lutra lutra*").replace("ae", "ae."),
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        "Mammals of the valley\n\n" + CLEAN.replace(",", "\t").replace("\n", "\n\t\t\n"),
        CLEAN.replace("scientific_name,common_name", "Scientific Name,COMMON NAME").replace(
            "Meles meles", "MELES MELES"
        ),
        CLEAN.replace("Lutra lutra", '"Lutra lutra (Linnaeus, 1758)"').replace("Meles meles", " meles_meles "),
    ],
)
def test_a_table_as_people_save_it(importing, text):
    assert members(importing(text), "mustelidae") == {("Meles meles", "European Badger"), ("Lutra lutra", "Otter")}


def test_ebird(importing):
    library = importing(
        "TAXON_ORDER,CATEGORY,SPECIES_CODE,PRIMARY_COM_NAME,SCI_NAME,ORDER,FAMILY\n"
        '1,species,mallar3,Mallard,Anas platyrhynchos,Anseriformes,"Anatidae (Ducks, Geese, and Waterfowl)"\n'
        '2,spuh,duck1,duck sp.,Anatinae sp.,Anseriformes,"Anatidae (Ducks, Geese, and Waterfowl)"\n'
    )
    assert members(library, "Anseriformes") == members(library, "Anatidae") == {("Anas platyrhynchos", "Mallard")}


def test_birdnet_labels_in_two_languages(importing):
    importing("Turdus merula_Amsel\nEngine_Engine\n", "BirdNET_GLOBAL_6K_V2.4_Labels_de.txt")
    library = importing("Turdus merula_Eurasian Blackbird\nHuman vocal_Human vocal\n", "labels.txt")
    assert members(library, "amsel") == {("Turdus merula", "Eurasian Blackbird")}
    assert not members(library, "Human vocal")


def test_darwin_core_archive(importing, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("meta.xml", META)
        taxa = "1\tMustelidae\tfamily\t\t\n2\tNeogale vison L., 1777\tspecies\t1\t\n3\tMustela vison\tspecies\t\t2\n"
        archive.writestr("taxa.txt", taxa)
        archive.writestr("names.txt", "2\tAmerican Mink\teng\n3\tAmerikanischer Nerz\tde\n")
    library = importing((tmp_path / "a.zip").read_bytes(), "checklist.zip")
    for text in ("Mustelidae", "Mustela vison", "amerikanischer nerz"):
        assert members(library, text) == {("Neogale vison", "American Mink")}


def test_imports_add_up_in_any_order_until_replaced(importing):
    importing("scientific_name,language,name\nUrsus meles,de,Dachs\n")
    importing(gzip.compress(b"synonym,scientific_name\nUrsus meles,Meles meles\n"), "synonyms.csv.gz")
    assert members(importing(CLEAN), "Dachs") == {("Meles meles", "European Badger")}
    assert not members(importing(CLEAN, replace=True), "Dachs")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,count\nOtter,3\n", "no header row with 'scientific_name'"),
        ("scientific_name,name\n", "no row with a scientific name"),
        ("scientific_name,name\nMartes martes,Marten\nLutra lutra,Otter, European\n", "line 3"),
        ("scientific_name,name\nLynx lynx,Lince común\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(importing, text, message):
    library = importing(CLEAN)
    before = (library.folder / "names.sqlite").read_bytes()
    with pytest.raises(WildhashError, match=message):
        importing(text)
    assert (library.folder / "names.sqlite").read_bytes() == before


def test_the_commands(stocked, zoo, run_wildhash, tmp_path, monkeypatch):
    monkeypatch.setenv("WILDHASH_LIBRARY", str(stocked.folder))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "more.csv").write_text(CLEAN + ",Some other weasel,\n")
    imported = run_wildhash("names", "import", "more.csv").stderr
    assert "8 species" in imported and "Passed over 1 row" in imported
    assert "Lutra lutra" in run_wildhash("names", "show", "Mustelidae").stdout
    found = run_wildhash("search", "Löwe", "--all", "--format", "dwc")
    assert (found.stdout.count(",present,Panthera leo,"), found.stderr) == (3, "Read 'Löwe' as Panthera leo (lion).\n")
    assert "Did you mean 'Rotfuchs'?" in run_wildhash("search", "Rotfuks").stderr
    assert "No confident hit" in run_wildhash("search", "tawny owl").stderr
    [row, *_] = json.loads(run_wildhash("identify", "card/lion", "--species", "Felidae", "--format", "json").stdout)
    assert row["answer"]["name"] == "Panthera leo"
    assert "3 examples and 3 counter" in run_wildhash("teach", "Old Red", "card/tractor", "--not", "card/lion").stderr
    counted = run_wildhash("summary", "old red", "--under", "card/tractor", "--format", "csv").stdout
    assert counted.splitlines()[1:] == [f"{tmp_path}/card/tractor,,3,Old Red,"]
