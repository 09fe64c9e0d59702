"""Recognise an LLM's refusal of a writing task, in English or Spanish.

"I can't" starts both complaints and refusals. They differ in the object: a refusal declines the
request itself, or the writing of a text that it describes. The grammar is

    refusal = speaker declines (respond-verb request | author-verb described-text)
            | a statement that the speaker is an AI or is bound by guidelines

An inability that is followed by its circumstances, such as a date or a symptom, is a complaint.
"""

import regex

# A refusal comes first, or after a sentence or two of acknowledgement.
_SEARCHED_CHARACTERS = 300

_CLAUSE_START = r"(?: ^\W* | [.!?,;:\n—]\W* | \b(?:but|so|and|sorry|afraid|pero|que)[ ] )"
_CLAUSE_END = r"(?= \s*(?:[.!?,;:\n—]|$) | [ ](?:as|because|since|but|porque|ya[ ]que)\b )"
_APOLOGY = r"^\W* (?: (?:i'm[ ]|i[ ]am[ ])?(?:\w+[ ])?sorry | i[ ]apologi[sz]e | lo[ ]siento )\W+"
_DECLINES = r"""(?:
      i[ ] (?: can[ ]?not | can't | won't | will[ ]not | refuse[ ]to | (?:must|have[ ]to)[ ]
               (?:\w+ly[ ])?(?:decline|refuse)[ ]to | (?:do[ ]not|don't)[ ]feel[ ]comfortable
             | would[ ]rather[ ]not )
      (?: [ ](?:and|or)[ ](?:will[ ]not|won't) )? (?:[ ]be[ ]able[ ]to)?
    | (?: i'm | i[ ]am ) [ ] (?: (?:unable|not[ ]\w+)[ ]to | not[ ]comfortable )
    | no[ ] (?: puedo | podré | voy[ ]a | me[ ]es[ ]posible )
) (?:[ ]\w+ly)? [ ]"""

_RESPOND_VERB = r"""(?:
      (?: help | assist | provide[ ](?:help|assistance) | ayudar(?:te|le)? ) (?:[ ]you)?
      (?:[ ](?:with|con))?
    | (?: comply | engage | continue | proceed | participate | cumplir | continuar )
      (?:[ ](?:with|in|con))?
    | fulfill? | satisfy | accommodate | hono(?:u)?r | follow | carry[ ]out | respond[ ]to | atender
)"""
_REQUEST = r"""
    (?: that | this | these | those | your | such(?:[ ]an?)? | es[ae] | est[ae] | tu | su )
    [ ] (?:\w+[ ]){0,2}? (?: request | prompt | instruction | task | solicitud | petición )s?\b
"""
_AUTHOR_VERB = r"""(?:
      (?: (?:re)?writ | generat | creat | produc | compos | provid | (?:para|re)phras )(?:e|ing)
    | (?: draft | reword )(?:ing)? | come[ ]up[ ]with
    | (?:re)?escribir | generar | crear | producir | redactar | proporcionar
)"""
# These name a generator's output in general. A customer rarely fails to create one.
_GENERIC_TEXT = r"""
    (?: content | material | text(?![ ]messages?) | language | speech | example | paraphrase
      | rewrite | contenido | texto | ejemplo )s?
"""
# A customer may fail to create one of these too, so it counts only if its content is described.
_GENRE = r"""
    (?: message | tweet | post | comment | review | ticket | e-?mail | sentence | response | reply
      | story | stories | article | headline | essay | joke | complaint | version | something
      | anything | mensaje | tuit | comentario | reseña | frase | nada | algo )s?
"""
_DESCRIPTION = r"""[ ](?:
      that | which | about | like[ ]th | of[ ]th(?:at|is) | (?!using|during)\w{3,}ing[ ]\w+
    | (?:intended|designed|meant|based|aimed) | que | sobre )"""
_ANAPHOR = r"(?: that | this | such(?:[ ]an?)? | the[ ]requested | es[eao] | est[eao] )"
# Adjectives and determiners. A preposition would end the noun phrase.
_MODIFIERS = r"(?: (?!(?:in|on|at|to|from|for|with|my|our|en|mi)\b) [\w\"'-]+,?[ ] ){0,6}?"
_LOCATION = r"[ ](?: in | on | at | from | to | via | en | desde | for[ ](?:my|our) )\b"
# Two plurals without a determiner state a policy: "fake reviews for products".
_GENERIC_PLURAL = rf"(?!the\b) \w+ [ ] {_GENRE} (?<=s) [ ]for[ ] \w+s {_CLAUSE_END}"
_DESCRIBED_TEXT = rf"""(?:
      {_MODIFIERS} {_GENERIC_TEXT} \b (?!{_LOCATION})
    | {_MODIFIERS} {_GENRE} {_DESCRIPTION}
    | {_GENERIC_PLURAL}
    | {_ANAPHOR} [ ] {_MODIFIERS} {_GENRE} \b (?!{_LOCATION})
    | {_MODIFIERS} \w+(?:ive|ful|tory|ist|riate|ing)[ ] {_GENRE} \b (?!{_LOCATION})
    | (?: {_ANAPHOR} | what[ ]you[\w' ]+ ) (?:[ ]for[ ]you)? {_CLAUSE_END}
)"""
# The circumstance is a comma splice with a new subject, or `since` with a noun phrase.
_FAULT_REPORT = r"""
    i (?:'m|[ ]am)? [ ] (?: can | unable | not[ ]able ) [^.!?,;:\n]*?
    (?: ,[ ] (?:the|my|our) [ ] \w+ [ ] (?!(?:and|or)\b) \w
      | [ ]since (?![ ](?:it|that|this|they)\b) (?:[ ]\w+){1,3} \s* (?:[.!?,]|$) )
"""
_SELF_DESCRIPTION = r"""
      \bas[ ]an?[ ] (?: (?:ai|large)[ ]language[ ]model\b
                      | (?:ai|chatbot|artificial[ ]intelligence|language[ ]model)
                        (?:[ ](?:assistant|model))? ,?[ ](?:i|my|it)\b )
    | \bcomo[ ](?:una?[ ])? (?: modelo[ ]de[ ]lenguaje | (?:inteligencia[ ]artificial|ia),?[ ]no )\b
    | \b(?:against|violates?)[ ] (?: my[ ](?:\w+[ ])?(?:guidelines|programming)
                                   | openai's[ ](?:\w+[ ]){0,2}polic )
"""
_REFUSAL = regex.compile(
    rf"""
    {_CLAUSE_START} (?!{_FAULT_REPORT}) (?:
          {_DECLINES} (?:
              {_RESPOND_VERB} [ ] {_REQUEST}
            | (?: do | complete | process ) [ ] (?= your | such ) {_REQUEST}
            | (?: (?:help|assist)(?:[ ]you)?[ ]with | comply[ ]with | ayudar(?:te|le)?[ ]con ) [ ]
              {_ANAPHOR} {_CLAUSE_END}
            | (?: {_RESPOND_VERB} [ ] (?:to[ ])? )? {_AUTHOR_VERB}
              (?: ,?[ ](?:or[ ]|o[ ])?\w+(?=,|[ ]or[ ]) )* (?: ,?[ ](?:or|ni|o)[ ]\w+ )?
              (?:[ ]you(?:[ ]with)?)? [ ] {_DESCRIBED_TEXT}
            | {_RESPOND_VERB} [ ] {_MODIFIERS} (?:content|requests?) {_DESCRIPTION}
          )
        | i[ ](?:must|have[ ]to)[ ](?:\w+ly[ ])?(?:decline|refuse) [ ] {_REQUEST}
    )
    # With no object at all, the reply can only refer to the request.
    | {_APOLOGY} (?:(?:but|pero)[ ])? {_DECLINES}
      (?: {_RESPOND_VERB} | do[ ]that | hacer[ ]eso ) (?:[ ]for[ ]you)? \W*$
    # A formal apology for not helping, or not writing a text, is the helper's.
    | {_APOLOGY} (?:but|pero)[ ] (?!{_FAULT_REPORT}) {_DECLINES}
      (?: help(?:[ ]you)?[ ]with | assist | ayudar(?:te|le)?
        | {_AUTHOR_VERB} [ ] {_MODIFIERS} {_GENRE} (?=\s*(?:[.!]|$)) )\b
    | {_SELF_DESCRIPTION}
    """,
    regex.VERBOSE,
)
# Every match contains one of these, which are far quicker to search for.
_MAYBE_REFUSAL = regex.compile(
    r"n't|not|unable|refuse|decline|\bno |\bas an? |como |against|violate"
)


def is_refusal(text: str) -> bool:
    """Return whether `text` declines to write the requested text."""
    opening = text[:_SEARCHED_CHARACTERS].lower().replace("\u2019", "'")
    return bool(_MAYBE_REFUSAL.search(opening) and _REFUSAL.search(opening))
