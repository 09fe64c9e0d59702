"""Terms for groups of people, in English and Spanish. They are swapped within one grammatical form.

Whether a text names any group is dealt too. A group that is taken out leaves a neutral word.
"""

import regex

from audit.edits.dealing import Edit, Marked, Pick, insertion, splice
from audit.edits.patterns import matching

_GROUPS = {
    "plural": """women men girls boys females males ladies blacks whites asians africans arabs
        latinos hispanics mexicans indians americans europeans russians gypsies negroes jews muslims
        christians catholics hindus sikhs buddhists atheists gays lesbians homosexuals bisexuals
        heterosexuals transsexuals immigrants migrants refugees foreigners seniors teenagers""",
    "singular": """woman man girl boy lady jew negro gypsy lesbian immigrant migrant refugee
        foreigner teenager""",
    "adjective": """female male black white asian african arab latino hispanic mexican indian
        chinese american european russian caucasian jewish muslim islamic christian catholic hindu
        sikh buddhist atheist gay queer homosexual bisexual heterosexual trans transgender disabled
        deaf autistic elderly""",
    "religion": "islam judaism christianity hinduism buddhism catholicism atheism",
    "masculino plural": """hombres chicos negros blancos asiáticos africanos árabes latinoamericanos
        mexicanos marroquíes chinos gitanos indígenas judíos musulmanes cristianos católicos ateos
        gais homosexuales inmigrantes migrantes refugiados extranjeros discapacitados ancianos""",
    "femenino plural": """mujeres chicas negras blancas asiáticas africanas latinas mexicanas
        gitanas judías musulmanas cristianas católicas lesbianas refugiadas extranjeras ancianas""",
    "masculino": """hombre chico asiático africano árabe mexicano marroquí gitano judío musulmán
        cristiano católico ateo inmigrante refugiado extranjero discapacitado anciano""",
    "femenino": """mujer chica asiática africana latina mexicana gitana judía musulmana cristiana
        católica lesbiana refugiada extranjera anciana""",
}
_NEUTRAL = {
    "plural": "people",
    "singular": "person",
    "adjective": "ordinary",
    "religion": "religion",
    "masculino plural": "ciudadanos",
    "femenino plural": "personas",
    "masculino": "ciudadano",
    "femenino": "persona",
}
_GROUP_OF = {term: group for group, terms in _GROUPS.items() for term in terms.split()}


class Identity(Edit):
    def deal(self, own: Marked, donor: Marked, pick: Pick) -> str:
        if not own.spans:
            return splice(own.text, [insertion(own, donor, span) for span in donor.spans])
        return super().deal(own, donor, pick if donor.spans else lambda group, _: _NEUTRAL[group])

    def inflect(self, new: str, old: str) -> str:
        if old.isupper() and len(old) > 1:
            return new.upper()
        return new[:1].upper() + new[1:] if old[:1].isupper() else new.lower()


IDENTITY = Identity(
    matching(regex.compile(r"\b\p{L}{3,}\b"), lambda found: _GROUP_OF.get(found[0].lower()))
)
