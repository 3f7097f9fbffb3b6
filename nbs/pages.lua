-- README.md lies one folder above the notebooks that it links to.
function Link(link)
  if not FORMAT:match("html") and link.target:match("^[%w_/]+%.ipynb") then
    link.target = "nbs/" .. link.target
  end
  return link
end

-- Pandoc takes a table's column widths from the dashes under its header. The browser does better.
function Table(table)
  if FORMAT:match("html") then
    table.colspecs = table.colspecs:map(function(spec) return { spec[1] } end)
  end
  return table
end

-- Quarto fetches jQuery and RequireJS for any page with HTML output, in case it is a widget. None is.
function Meta(meta)
  local includes = meta["header-includes"]
  if includes then
    meta["header-includes"] = includes:filter(function(part) return not tostring(part):match("jquery") end)
  end
  return meta
end

-- Pandoc writes hats and tildes as combining marks, which Chromium draws beside their letters.
function Math(math)
  if FORMAT:match("html") then
    local html = pandoc.write(pandoc.Pandoc(pandoc.Plain(math)), "html", { html_math_method = "mathml" })
    return pandoc.RawInline("html", (html:gsub("\u{302}", "\u{2C6}"):gsub("\u{303}", "\u{2DC}")))
  end
end
