# Runs users' R functions for r.py. For each line on standard input it reads the file `request`,
# writes the file `answer`, and prints a word that says so. None of it lives in the global
# environment, which belongs to the plug-in that is running.
local(envir = new.env(parent = baseenv()), {
  NULL_ <- 0L; LOGICAL <- 1L; INTEGER <- 2L; DOUBLE <- 3L; STRING <- 4L; LIST <- 5L; SPARSE <- 6L
  ready <- commandArgs(trailingOnly = TRUE)[1]
  exchange <- Sys.getenv("LPMSIM_R_FOLDER")
  empty_sparse <- NULL
  current <- NULL  # the plug-in whose variables are in the global environment
  parked <- list()  # the variables of the others

  read_value <- function(from) {
    integers <- function(n) readBin(from, "integer", n, 4L, endian = "little")
    head <- integers(2L)
    kind <- head[1]
    shape <- integers(head[2])
    if (kind == NULL_) return(NULL)
    if (kind == LIST) {
      names <- read_value(from)
      return(structure(lapply(seq_len(shape), function(i) read_value(from)), names = names))
    }
    if (kind == SPARSE) {  # slot by slot, since `new` would spend a millisecond on checking them
      value <- empty_sparse
      attr(value, "Dim") <- shape
      attr(value, "p") <- read_value(from)
      attr(value, "i") <- read_value(from)
      entries <- read_value(from)
      attr(value, "x") <- if (is.null(entries)) rep(1, length(value@i)) else entries
      return(value)
    }
    size <- prod(shape)
    if (kind == STRING) {
      value <- readBin(from, "character", size)
      Encoding(value) <- "UTF-8"
    } else if (kind == DOUBLE) {
      value <- readBin(from, "double", size, endian = "little")
      if (anyNA(value)) value[is.na(value)] <- NA_real_
    } else {
      value <- if (kind == LOGICAL) as.logical(integers(size)) else integers(size)
    }
    if (length(shape) > 1) dim(value) <- shape
    value
  }

  write_value <- function(value, to) {
    put <- function(x) writeBin(x, to, endian = "little")
    if (is.null(value)) return(put(c(NULL_, 0L)))
    if (is.list(value)) {
      put(c(LIST, 1L, length(value)))
      write_value(names(value), to)
      for (item in unclass(value)) write_value(item, to)
      return()
    }
    if (isS4(value) && methods::is(value, "Matrix")) value <- as.matrix(value)
    if (isS4(value) && methods::is(value, "sparseVector")) value <- methods::as(value, "vector")
    if (is.factor(value)) {
      numbers <- suppressWarnings(as.numeric(levels(value)))
      value <- if (anyNA(numbers) || anyDuplicated(numbers)) as.integer(value) - 1L else numbers[value]
    }
    kind <- switch(typeof(value), logical = LOGICAL, integer = INTEGER, double = DOUBLE, character = STRING,
                   stop("the answer holds a ", class(value)[1], ": return numbers, a factor, or a list of them"))
    if (kind < DOUBLE && anyNA(value)) kind <- DOUBLE
    shape <- if (is.null(dim(value))) length(value) else dim(value)
    put(c(kind, length(shape), shape))
    if (kind == STRING) {
      bytes <- lapply(enc2utf8(value), charToRaw)
      put(as.vector(lengths(bytes)))
      for (each in bytes) put(each)
    } else {
      put(if (kind == DOUBLE) as.double(value) else as.integer(value))
    }
  }

  # A file outside the plug-in's folder has been copied into it, under another name.
  copy_of <- function(file) {
    moved <- current$moved[[gsub("\\", "/", file, fixed = TRUE)]]
    if (!is.null(moved)) return(file.path(current$folder, moved))
    if (!file.exists(file) && file.exists(file.path(current$folder, file))) file.path(current$folder, file) else file
  }

  # Code that did not travel is not in the fingerprint, so it must not run.
  code_file <- function(file) {
    if (!is.character(file)) return(file)
    file <- copy_of(file)
    within <- function(folders) {
      any(startsWith(normalizePath(file, "/", FALSE), paste0(normalizePath(folders, "/", FALSE), "/")))
    }
    if (!file.exists(file) || !within(c(current$folder, .libPaths(), tempdir()))) {
      stop(file, " was not found with the plug-in: name it in one string, as in source(\"../helpers.R\")")
    }
    file
  }

  redirected <- function(original, locate) function(file, ...) {
    call <- match.call()
    call[[1]] <- original
    if (!missing(file)) call$file <- if (is.character(file)) locate(file) else file
    eval(call, parent.frame())
  }

  enter <- function(plugin) {
    key <- function(plugin) file.path(plugin$folder, plugin$file)
    setwd(plugin$folder)
    if (identical(key(current), key(plugin))) return()
    if (!is.null(current)) parked[[key(current)]] <<- as.list(globalenv(), all.names = TRUE)
    rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv())
    current <<- plugin[c("folder", "file", "moved")]
    if (!is.null(parked[[key(plugin)]])) return(list2env(parked[[key(plugin)]], globalenv()))
    loaded <- FALSE
    on.exit(if (!loaded) current <<- NULL)
    seed(0L)
    assign("ofile", plugin$file, sys.frame(1))  # where scripts look for their own path
    text <- readLines(plugin$file, warn = FALSE)
    text <- sub("^\xef\xbb\xbf", "", text, useBytes = TRUE)
    if (!all(validUTF8(text))) text <- iconv(text, "latin1", "UTF-8")
    Encoding(text) <- "UTF-8"
    eval(parse(text = text, srcfile = plugin$file, keep.source = FALSE), globalenv())
    loaded <- TRUE
  }

  seed <- function(value) set.seed(value, "Mersenne-Twister", "Inversion", "Rejection")

  # A default that is no constant is left for R to work out.
  constant <- function(default) {
    negative <- is.call(default) && length(default) == 2 && identical(default[[1]], quote(`-`))
    if (negative && is.numeric(default[[2]])) default <- -default[[2]]
    usable <- is.character(default) || is.logical(default) || (is.numeric(default) && is.finite(default))
    if (usable && !is.na(default)) default
  }

  actions <- list(
    start = function(request) {
      suppressPackageStartupMessages(library(Matrix))
      empty_sparse <<- methods::new("dgCMatrix")
      readers <- lapply(list(load = quote(base::load), readRDS = quote(base::readRDS),
                             read.csv = quote(utils::read.csv), read.table = quote(utils::read.table),
                             read.delim = quote(utils::read.delim)), redirected, copy_of)
      sources <- lapply(list(source = quote(base::source), sys.source = quote(base::sys.source)),
                        redirected, code_file)
      attach(c(readers, sources), name = "lpmsim", warn.conflicts = FALSE)
      Sys.getpid()
    },
    versions = function(request) {
      version_of <- function(name) suppressWarnings(utils::packageDescription(name, fields = "Version"))
      found <- sapply(request$packages, version_of, simplify = FALSE)
      c(list(R = as.character(getRversion())), found[!is.na(found)])
    },
    describe = function(request) {
      enter(request)
      fit <- get0(request$name, globalenv(), "function", inherits = FALSE)
      if (is.null(fit)) return(list(functions = as.vector(utils::lsf.str(globalenv()))))
      formals <- lapply(formals(args(fit)), function(default) {
        required <- identical(default, quote(expr = ))
        list(required = required, default = if (!required) constant(default))
      })
      list(formals = formals, loo = isTRUE(attr(fit, "loo")))
    },
    call = function(request) {
      enter(request)
      # The call holds names, not values, which R would spell out in every warning.
      values <- c(request$data, request$options)
      variables <- sprintf("argument_%d", seq_along(values))
      arguments <- structure(lapply(variables, as.name), names = names(values))
      frame <- list2env(structure(values, names = variables), parent = globalenv())
      seed(request$seed)
      eval(as.call(c(as.name(request$name), arguments)), frame)
    }
  )

  answer_with <- function(outcome, value) {
    force(value)
    path <- file.path(exchange, "answer")
    unlink(path)  # emptying it would wait for the disk
    to <- file(path, "wb")
    on.exit(close(to))
    write_value(list(outcome, value), to)
  }

  read_request <- function() {
    from <- file(file.path(exchange, "request"), "rb", raw = TRUE)
    on.exit(close(from))
    read_value(from)
  }

  # A plug-in may call closeAllConnections(), so none is kept open.
  asked <- function() {
    input <- file("stdin", "r")
    on.exit(close(input))
    length(readLines(input, 1L)) > 0
  }

  tryCatch(interrupt = function(condition) quit(status = 130L), {
    while (asked()) {
      tryCatch({
        request <- read_request()
        answer_with("value", actions[[request$do]](request))
      }, error = function(error) {
        outcome <- if (inherits(error, "not_applicable")) "not_applicable" else "error"
        answer_with(outcome, paste(conditionMessage(error), collapse = " "))
      })
      while (sink.number() > 0) sink()
      cat(ready, "\n", sep = "")
      flush(stdout())
    }
  })
})
