"""Does a supply point read what its children add up to?"""
