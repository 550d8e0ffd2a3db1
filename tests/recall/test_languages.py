import pytest
from support import capture, recalled

pytestmark = pytest.mark.on_postgres_if_asked

ENDINGS = {
    "Резервная копия базы хранится в холодном хранилище.": ["резервную", "копию", "холодный"],
    "Die Rechnungen werden am Monatsende verschickt.": ["Rechnung", "verschickten"],
    "Lieferungen monatlich archivieren": ["Lieferung"],
    "Nous déployons les nouveaux serveurs le mardi.": ["nouveau", "serveur"],
    "Las configuraciones se guardan en el repositorio.": ["configuración", "guardar"],
    "Varmuuskopiot ovat kellarissa ja ullakolla.": ["kellarista"],
    "Faturalar için yeni bir sunucu kuruldu.": ["faturaları"],
    "Οι λογαριασμοί πληρώνονται κάθε μήνα.": ["λογαριασμός", "λογαριασμων"],
    "किताबें अलमारी में रखी हैं।": ["किताब", "किताबों"],
    "المكتبات مغلقة يوم الجمعة": ["مكتبة"],
}
MARKS = {
    "שָׁלוֹם לְכֻלָּם": "שלום",
    "הגיבוי נשמר": "הַגִּבּוּי נִשְׁמַר",
    "كَتَبَ الوَلَدُ": "الولد",
    "Ёлка стои\u0301т": "елка",
    "Ключ на сто\u0301йке": "стойка",
    "Œuvre de Łódź": "oeuvre",
    "Cafe\u0301 cre\u0300me": "crème",
    "Triển khai vào thứ Sáu": "trien",
    "ज़रूरी काम": "जरूरी",
    "Donau\u00addampfer": "donaudampfer",
    "ការបម្រុងទុកទិន្នន័យ": "ទិន្នន័យ",
}


def test_a_word_is_found_with_another_ending():
    for text in ENDINGS:
        capture(text)
    wanted = {query: [text] for text, queries in ENDINGS.items() for query in queries}
    assert {query: recalled(query) for query in wanted} == wanted


def test_a_word_is_found_with_or_without_its_marks():
    for text in MARKS:
        capture(text)
    assert {query: recalled(query) for query in MARKS.values()} == {
        query: [text] for text, query in MARKS.items()
    }


def test_a_vowel_sign_is_part_of_its_word():
    capture("दिल ठीक है")
    assert recalled("दाल") == []


def test_english_is_not_stemmed_as_another_language():
    capture("The planet is in the logo.")
    capture("Planet logo approved")
    assert recalled("plan") == []
