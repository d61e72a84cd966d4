"""Glia under the import name of AWS's compiler, of which only `nki` is here."""
