"""A site's observation sources: uploads, a watched file and a console."""
