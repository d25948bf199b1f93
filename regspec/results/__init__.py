"""A fit holds a record, from which it predicts and which it saves."""
