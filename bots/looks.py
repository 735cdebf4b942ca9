"""The icons (Lucide names) and colours that a bot can have. White is legible on each colour."""

ICONS = [
    *("bot", "sparkles", "brain", "message-circle", "headset", "life-buoy", "graduation-cap"),
    *("book-open", "pen-line", "languages", "search", "bug", "flask-conical", "code", "terminal"),
    *("git-branch", "rocket", "server", "database", "cloud", "activity", "wrench", "shield"),
    *("globe", "mail", "calendar", "chart-line", "wallet", "scale", "users"),
]
COLORS = {
    "indigo": "#5550d6",
    "blue": "#2563c9",
    "teal": "#0f7c80",
    "green": "#1f7f4a",
    "amber": "#a16207",
    "orange": "#c2500f",
    "red": "#c4322b",
    "pink": "#bd2f77",
    "purple": "#8440c4",
    "gray": "#5f616d",
}
